//! The cache of a program's symbols.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;

use offhost_abi::{
    Handle, ParameterInfo, Record, SymbolInfo, SymbolKind, UNKNOWN_PARAMETERS, limits,
};
use offhost_image::{ReadableNames, Signature, Spelling, demangle};
use smallvec::SmallVec;

use super::Context;
use super::programs::{Program, Programs};
use crate::handles::slot;
use crate::window::{ProgramFacts, SymbolFacts};
use crate::{Budget, Caller, Charge, Device, Error, Event, KernelLimits, Range, Result, Sink};

/// A C++ name can be spaced in any number of ways, and only so many are cached.
const MAX_SPELLINGS: u8 = 4;
/// What is kept of a symbol, or of another spelling, besides its names and its parameters.
const SYMBOL_BYTES: usize = 320;

/// A kernel that the device has found.
pub struct Kernel {
    pub signature: Option<Signature>,
    pub limits: KernelLimits,
    pub required_block: Option<[u32; 3]>,
}

pub enum Resolved {
    Kernel(Kernel),
    /// Its bytes on the device.
    Global(Range),
}

pub struct Symbol {
    facts: Arc<SymbolFacts>,
    pub program: Handle,
    pub resolved: Resolved,
    spellings: u8,
}

#[derive(Clone)]
struct Cached {
    handle: Handle,
    /// Only the symbols that viewers are shown count their hits.
    shown: Option<Arc<SymbolFacts>>,
}

/// A program's symbols of one kind.
#[derive(Default)]
pub struct Cache {
    /// A short name lies in the table itself, so that a look-up touches one place in memory.
    handles: foldhash::HashMap<SmallVec<[u8; 32]>, Cached>,
    /// Made when a name is first missed.
    readable: OnceCell<(ReadableNames, Charge)>,
}

impl Cache {
    fn readable<'a>(
        &self,
        names: impl Iterator<Item = &'a Box<str>>,
        budget: &Budget,
    ) -> Result<&ReadableNames> {
        if let Some((readable, _)) = self.readable.get() {
            return Ok(readable);
        }
        let (readable, charge) = (ReadableNames::new(names), budget.charge("symbols"));
        charge.add(readable.heap_bytes())?;
        Ok(&self.readable.get_or_init(|| (readable, charge)).0)
    }
}

impl Program {
    #[inline]
    fn cache(&mut self, kind: SymbolKind) -> &mut Cache {
        match kind {
            SymbolKind::Kernel => &mut self.kernels,
            SymbolKind::Global => &mut self.globals,
        }
    }

    /// The name under which the image exports what the guest calls `name`.
    fn spelling<'a>(
        &'a self,
        kind: SymbolKind,
        name: &'a str,
        budget: &Budget,
    ) -> Result<Spelling<'a>> {
        let (kernels, globals) = (&self.exported.kernels, &self.exported.globals);
        Ok(match kind {
            SymbolKind::Kernel if kernels.contains_key(name) => Spelling::Of(name),
            SymbolKind::Global if globals.contains_key(name) => Spelling::Of(name),
            SymbolKind::Kernel => self.kernels.readable(kernels.keys(), budget)?.find(name),
            SymbolKind::Global => self.globals.readable(globals.keys(), budget)?.find(name),
        })
    }

    fn missing(&self, kind: SymbolKind, name: &str, budget: &Budget) -> Error {
        let (wanted, other, other_kind) = match kind {
            SymbolKind::Kernel => ("kernel", "global", SymbolKind::Global),
            SymbolKind::Global => ("global", "kernel", SymbolKind::Kernel),
        };
        match (self.spelling(kind, name, budget), self.spelling(other_kind, name, budget)) {
            (Ok(Spelling::Ambiguous(both)), _) => {
                let [one, other] = both.map(|name| format!("{:.500}", readable(name)));
                error!(NotFound, "`{name}` may mean the {wanted} `{one}` or `{other}`; say which")
            }
            (_, Ok(Spelling::Of(_))) => error!(NotFound, "`{name}` is a {other}, not a {wanted}"),
            _ => error!(
                NotFound,
                "the program has no {wanted} `{name}`; it may be static, hidden or optimised away"
            ),
        }
    }
}

fn readable(name: &str) -> Cow<'_, str> {
    demangle(name).map_or(name.into(), Cow::Owned)
}

impl Programs {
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

impl<D: Device> Context<D> {
    /// Whether a program's image has a symbol. The device is not asked.
    #[inline]
    pub fn has_symbol(&self, program: Handle, kind: SymbolKind, name: &[u8]) -> Result<bool> {
        let program = self.programs.programs.get(program)?;
        let name = (name.len() <= limits::NAME_BYTES).then(|| str::from_utf8(name).ok()).flatten();
        let spelling = name.map(|name| program.spelling(kind, name, &self.budget)).transpose()?;
        Ok(matches!(spelling, Some(Spelling::Of(_))))
    }

    /// Finds a symbol. The device is asked once for each.
    #[inline]
    pub fn symbol(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        program: Handle,
        kind: SymbolKind,
        (name, length): (u64, u64),
    ) -> Result<Handle> {
        let name = caller.memory.read(name, length, "the symbol's name")?;
        let cached = self.programs.programs.get_mut(program)?.cache(kind).handles.get(name);
        caller.sink.record(self.number, Event::SymbolLookedUp { cached: cached.is_some() });
        let Some(Cached { handle, shown }) = cached else { return self.find(program, kind, name) };
        shown.iter().for_each(|facts| facts.cache_hits.add(1));
        Ok(*handle)
    }

    /// Describes a symbol.
    pub fn symbol_info(&self, symbol: Handle) -> Result<SymbolInfo> {
        Ok(match &self.programs.symbols.get(symbol)?.resolved {
            Resolved::Global(range) => SymbolInfo {
                kind: SymbolKind::Global as u32,
                address: range.begin,
                length: range.length(),
                ..SymbolInfo::new()
            },
            Resolved::Kernel(Kernel { signature, limits, required_block }) => SymbolInfo {
                kind: SymbolKind::Kernel as u32,
                length: signature.as_ref().map_or(0, Signature::packed_size).into(),
                parameter_count: signature
                    .as_ref()
                    .map_or(UNKNOWN_PARAMETERS, |signature| signature.parameters().len() as u32),
                max_block_threads: limits.block_threads,
                max_shared_bytes: limits.shared_bytes,
                required_block: required_block.unwrap_or_default(),
                ..SymbolInfo::new()
            },
        })
    }

    /// Describes one of a kernel's parameters.
    pub fn parameter(&self, symbol: Handle, index: u32) -> Result<ParameterInfo> {
        let (facts, kernel) = self.programs.kernel(symbol)?;
        let listed = kernel.signature.as_ref().map_or(&[][..], Signature::parameters);
        let Some(parameter) = listed.get(index as usize) else {
            let (name, count) = (&facts.name, listed.len());
            return Err(error!(
                NotFound,
                "kernel `{name}` lists {count} parameters, numbered from 0"
            ));
        };
        Ok(ParameterInfo {
            offset: parameter.offset,
            length: parameter.size,
            ..ParameterInfo::new()
        })
    }

    /// Gives an attribute of a kernel, or else of the device, by CUDA's number for it.
    pub fn attribute(&mut self, kernel: Option<Handle>, number: u32) -> Result<u32> {
        kernel.map(|symbol| self.programs.kernel(symbol)).transpose()?;
        self.device.attribute(kernel.map(slot), number)
    }

    /// Finds a symbol by any of its names, and caches it under that name.
    #[cold]
    pub(super) fn find(&mut self, handle: Handle, kind: SymbolKind, name: &[u8]) -> Result<Handle> {
        let limit = limits::NAME_BYTES;
        require!(name.len() <= limit, LimitExceeded, "a symbol's name may have {limit} bytes");
        let text = &*String::from_utf8_lossy(name);
        let program = self.programs.programs.get_mut(handle)?;
        let exported = match program.spelling(kind, text, &self.budget)? {
            Spelling::Of(exported) if text.as_bytes() == name => exported.to_owned(),
            _ => return Err(program.missing(kind, text, &self.budget)),
        };
        let cached = match program.cache(kind).handles.get(exported.as_bytes()) {
            Some(cached) => cached.clone(),
            None => self.resolve(handle, kind, &exported)?,
        };
        let symbol = cached.handle;
        let Symbol { spellings, facts, .. } = self.programs.symbols.get_mut(symbol)?;
        if exported != text
            && *spellings < MAX_SPELLINGS
            && facts.charge.add(SYMBOL_BYTES + name.len()).is_ok()
        {
            *spellings += 1;
            self.programs.programs.get_mut(handle)?.cache(kind).handles.insert(name.into(), cached);
        }
        Ok(symbol)
    }

    /// Asks the device for a symbol that the image exports.
    fn resolve(&mut self, handle: Handle, kind: SymbolKind, name: &str) -> Result<Cached> {
        let program = self.programs.programs.get_mut(handle)?;
        let (shown_name, charge) = (readable(name), self.budget.charge("symbols"));
        let signature = program.exported.kernels.get(name).and_then(|it| it.signature.as_ref());
        let parameter_bytes = signature.map_or(0, |signature| size_of_val(signature.parameters()));
        // The device keeps the readable name too, to tell which kernel has crashed.
        charge.add(SYMBOL_BYTES + name.len() + 2 * shown_name.len() + parameter_bytes)?;
        let symbol = self.programs.symbols.insert(|id| {
            let resolved = match kind {
                SymbolKind::Kernel => {
                    let kernel = &program.exported.kernels[name];
                    let (signature, required_block) = (kernel.signature.clone(), kernel.required_block);
                    let limits = self.device.kernel(slot(handle), id, name, signature.as_ref());
                    limits.map(|limits| Resolved::Kernel(Kernel { signature, limits, required_block }))
                }
                SymbolKind::Global => {
                    let size = program.exported.globals[name].size;
                    let address = self.device.global(slot(handle), name);
                    address.and_then(|address| Range::new(address, size)).map(Resolved::Global)
                }
            };
            let resolved = resolved.inspect_err(|error| {
                tracing::debug!(symbol = name, %error, "the image lists a symbol that fails to resolve");
            })?;
            let (cache_hits, launches) = Default::default();
            let facts = Arc::new(SymbolFacts { name: shown_name.into(), kind, cache_hits, launches, charge });
            Ok(Symbol { facts, program: handle, resolved, spellings: 0 })
        })?;
        let Symbol { facts, resolved, .. } = self.programs.symbols.get(symbol)?;
        if let Resolved::Global(range) = resolved {
            self.programs.global_ranges.insert((range.begin, range.end, symbol));
        }
        let shown = (program.resolved.len() < ProgramFacts::SYMBOLS).then(|| Arc::clone(facts));
        program.facts.symbols.lock().extend(shown.clone());
        program.resolved.push(symbol);
        let cached = Cached { handle: symbol, shown };
        program.cache(kind).handles.insert(name.as_bytes().into(), cached.clone());
        Ok(cached)
    }
}
