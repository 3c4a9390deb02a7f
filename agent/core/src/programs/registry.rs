//! All programs and symbols of one context, by handle.

use std::collections::BTreeSet;
use std::sync::Arc;

use offhost_abi::{DeviceAddress, Handle};

use super::{Kernel, Program, Resolved, Symbol};
use crate::handles::{Handles, Kind};
use crate::{Range, Result, SymbolFacts};

pub struct Programs {
    pub programs: Handles<Program>,
    pub symbols: Handles<Symbol>,
    /// The begin, end and symbol of every resolved global, so that copies can be checked.
    pub global_ranges: BTreeSet<(DeviceAddress, DeviceAddress, Handle)>,
    /// The programs that have something to do when they end, oldest first.
    pub with_teardown: Vec<Handle>,
    pub loaded_bytes: usize,
}

impl Programs {
    pub fn new(owner: u64) -> Self {
        Self {
            programs: Handles::new(Kind::Program, owner),
            symbols: Handles::new(Kind::Symbol, owner),
            global_ranges: BTreeSet::new(),
            with_teardown: Vec::new(),
            loaded_bytes: 0,
        }
    }

    /// The last resolved global that starts at or before `address`.
    pub fn global_before(&self, address: DeviceAddress) -> Option<Range> {
        let last = self.global_ranges.range(..=(address, u64::MAX, u64::MAX)).next_back();
        last.map(|&(begin, end, _)| Range { begin, end })
    }

    pub fn note_binding(&mut self, symbol: Handle, range: Range) -> Result<()> {
        self.programs.get_mut(self.symbols.get(symbol)?.program)?.bindings.push(range);
        Ok(())
    }

    #[inline]
    pub fn kernel(&self, symbol: Handle) -> Result<(&Arc<SymbolFacts>, &Kernel)> {
        match self.symbols.get(symbol)? {
            Symbol { facts, resolved: Resolved::Kernel(kernel), .. } => Ok((facts, kernel)),
            Symbol { facts, .. } => {
                Err(error!(InvalidArgument, "`{}` is a global, not a kernel", facts.name))
            }
        }
    }

    pub fn global(&self, symbol: Handle) -> Result<(&str, Range)> {
        match self.symbols.get(symbol)? {
            Symbol { facts, resolved: Resolved::Global(range), .. } => Ok((&facts.name, *range)),
            Symbol { facts, .. } => {
                Err(error!(InvalidArgument, "`{}` is a kernel, not a global", facts.name))
            }
        }
    }
}
