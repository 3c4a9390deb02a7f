//! Programs, and the cache of their symbols.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytesize::ByteSize;
use offhost_abi::{
    DeviceAddress, Handle, Record, Status, SymbolInfo, SymbolKind, UNKNOWN_PARAMETERS, limits,
};
use offhost_image::{Image, Signature, Symbols};

use super::Context;
use crate::handles::{Handles, Kind, slot};
use crate::table::Found;
use crate::window::{ProgramFacts, Shelf, SymbolFacts};
use crate::{Caller, Device, Error, Event, KernelLimits, Range, Result, Sink, Until};

/// A kernel that the device has found.
pub struct Kernel {
    pub signature: Option<Signature>,
    pub limits: KernelLimits,
}

enum Resolved {
    Kernel(Kernel),
    /// Its bytes on the device.
    Global(Range),
}

struct Symbol {
    facts: Arc<SymbolFacts>,
    program: Handle,
    resolved: Resolved,
}

type Cache = foldhash::HashMap<Box<[u8]>, Handle>;

struct Program {
    exported: Symbols,
    facts: Arc<ProgramFacts>,
    kernels: Cache,
    globals: Cache,
    /// The guest ranges that are bound to its globals.
    bindings: Vec<Range>,
}

impl Program {
    fn cache(&mut self, kind: SymbolKind) -> &mut Cache {
        match kind {
            SymbolKind::Kernel => &mut self.kernels,
            SymbolKind::Global => &mut self.globals,
        }
    }

    fn exports(&self, kind: SymbolKind, name: &str) -> bool {
        match kind {
            SymbolKind::Kernel => self.exported.kernels.contains_key(name),
            SymbolKind::Global => self.exported.globals.contains_key(name),
        }
    }
}

pub struct Programs {
    programs: Handles<Program>,
    symbols: Handles<Symbol>,
    /// The begin, end and symbol of every resolved global, so that copies can be checked.
    global_ranges: BTreeSet<(DeviceAddress, DeviceAddress, Handle)>,
    loaded_bytes: usize,
}

impl Programs {
    pub fn new(owner: u64) -> Self {
        Self {
            programs: Handles::new(Kind::Program, owner),
            symbols: Handles::new(Kind::Symbol, owner),
            global_ranges: BTreeSet::new(),
            loaded_bytes: 0,
        }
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

    /// The last resolved global that starts at or before `address`.
    pub fn global_before(&self, address: DeviceAddress) -> Option<Range> {
        let last = self.global_ranges.range(..=(address, u64::MAX, u64::MAX)).next_back();
        last.map(|&(begin, end, _)| Range { begin, end })
    }

    pub fn note_binding(&mut self, symbol: Handle, range: Range) -> Result<()> {
        self.programs.get_mut(self.symbols.get(symbol)?.program)?.bindings.push(range);
        Ok(())
    }
}

impl<D: Device> Context<D> {
    /// Loads an image, or the best match from a container.
    pub fn load(&mut self, bytes: &[u8]) -> Result<Handle> {
        let size = |bytes: usize| ByteSize(bytes as u64);
        require!(
            bytes.len() <= limits::IMAGE_BYTES,
            LimitExceeded,
            "an image of {} is over the limit of {}",
            size(bytes.len()),
            size(limits::IMAGE_BYTES)
        );
        let architecture = self.device.properties().architecture;
        let member = offhost_image::select(bytes, architecture).map_err(refused_image)?;
        let image_bytes = member.bytes.len();
        require!(
            self.programs.loaded_bytes + image_bytes <= limits::LOADED_BYTES,
            LimitExceeded,
            "a device's loaded images may take {} together",
            size(limits::LOADED_BYTES)
        );
        let image = Image::parse(&member).map_err(refused_image)?;

        let handle = self.programs.programs.insert(|id| {
            self.device.load(id, image.format, member.bytes)?;
            let facts = Arc::new(ProgramFacts {
                format: image.format,
                architecture: image.architecture,
                image_bytes,
                exported: image.symbols.kernels.len() + image.symbols.globals.len(),
                symbols: Shelf::new(),
                is_loaded: true.into(),
            });
            self.window.add_program(&facts);
            Ok(Program {
                exported: image.symbols,
                facts,
                kernels: Cache::default(),
                globals: Cache::default(),
                bindings: Vec::new(),
            })
        })?;
        self.programs.loaded_bytes += image_bytes;
        Ok(handle)
    }

    /// Waits for all work, then unloads a program with its symbols and bound globals.
    pub fn unload(&mut self, caller: &mut Caller<'_, impl Sink>, handle: Handle) -> Result<()> {
        self.programs.programs.get(handle)?;
        self.device.wait(Until::Idle)?;
        self.collect_spans(caller.sink)?;
        self.device.unload(slot(handle))?;

        let program = self.programs.programs.remove(handle)?;
        self.programs.loaded_bytes -= program.facts.image_bytes;
        program.facts.is_loaded.store(false, Ordering::Relaxed);
        for &symbol in program.kernels.values().chain(program.globals.values()) {
            if let Resolved::Global(range) = self.programs.symbols.remove(symbol)?.resolved {
                self.programs.global_ranges.remove(&(range.begin, range.end, symbol));
            }
        }
        for range in program.bindings {
            if let Found::Contained(id) = self.table.find(range) {
                self.unmap(caller, id);
            }
        }
        Ok(())
    }

    /// Whether a program's image has a symbol. The device is not asked.
    pub fn has_symbol(&self, program: Handle, kind: SymbolKind, name: &[u8]) -> Result<bool> {
        let program = self.programs.programs.get(program)?;
        Ok(str::from_utf8(name).is_ok_and(|name| program.exports(kind, name)))
    }

    /// Finds a symbol. The device is asked once for each kind and name.
    #[inline]
    pub fn symbol(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        program: Handle,
        kind: SymbolKind,
        (name, length): (u64, u64),
    ) -> Result<Handle> {
        let name = caller.memory.read(name, length, "the symbol's name")?;
        let cached = self.programs.programs.get_mut(program)?.cache(kind).get(name).copied();
        caller.sink.record(self.number, Event::SymbolLookedUp { cached: cached.is_some() });
        let Some(symbol) = cached else { return self.resolve(program, kind, name) };
        self.programs.symbols.get(symbol)?.facts.cache_hits.add(1);
        Ok(symbol)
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
            Resolved::Kernel(Kernel { signature, limits }) => SymbolInfo {
                kind: SymbolKind::Kernel as u32,
                length: signature.as_ref().map_or(0, Signature::packed_size).into(),
                parameter_count: signature
                    .as_ref()
                    .map_or(UNKNOWN_PARAMETERS, |signature| signature.parameters().len() as u32),
                max_block_threads: limits.block_threads,
                ..SymbolInfo::new()
            },
        })
    }

    #[cold]
    fn resolve(&mut self, handle: Handle, kind: SymbolKind, name: &[u8]) -> Result<Handle> {
        let limit = limits::NAME_BYTES;
        require!(name.len() <= limit, LimitExceeded, "a symbol's name may have {limit} bytes");
        let text = &*String::from_utf8_lossy(name);
        let program = self.programs.programs.get_mut(handle)?;
        if text.as_bytes() != name || !program.exports(kind, text) {
            return Err(missing(program, kind, text));
        }

        let symbol = self.programs.symbols.insert(|id| {
            let resolved = match kind {
                SymbolKind::Kernel => {
                    let signature = program.exported.kernels[text].signature.clone();
                    let limits = self.device.kernel(slot(handle), id, text, signature.as_ref());
                    limits.map(|limits| Resolved::Kernel(Kernel { signature, limits }))
                }
                SymbolKind::Global => {
                    let size = program.exported.globals[text].size;
                    let address = self.device.global(slot(handle), text);
                    address.and_then(|address| Range::new(address, size)).map(Resolved::Global)
                }
            };
            let resolved = resolved.inspect_err(|error| {
                tracing::debug!(symbol = text, %error, "the image lists a symbol that fails to resolve");
            })?;
            let (cache_hits, launches) = Default::default();
            let facts = Arc::new(SymbolFacts { name: text.into(), kind, cache_hits, launches });
            let mut shown = program.facts.symbols.lock();
            if shown.len() < ProgramFacts::SYMBOLS {
                shown.push(Arc::clone(&facts));
            }
            Ok(Symbol { facts, program: handle, resolved })
        })?;
        program.cache(kind).insert(name.into(), symbol);
        if let Resolved::Global(range) = self.programs.symbols.get(symbol)?.resolved {
            self.programs.global_ranges.insert((range.begin, range.end, symbol));
        }
        Ok(symbol)
    }
}

fn missing(program: &Program, kind: SymbolKind, name: &str) -> Error {
    let (wanted, other, other_kind) = match kind {
        SymbolKind::Kernel => ("kernel", "global", SymbolKind::Global),
        SymbolKind::Global => ("global", "kernel", SymbolKind::Kernel),
    };
    match program.exports(other_kind, name) {
        true => error!(NotFound, "`{name}` is a {other}, not a {wanted}"),
        false => error!(
            NotFound,
            "the program has no {wanted} `{name}`; it may be static, hidden or optimised away"
        ),
    }
}

fn refused_image(error: offhost_image::Error) -> Error {
    let status = match error {
        offhost_image::Error::NoMatch { .. } => Status::NoMatchingImage,
        _ => Status::InvalidImage,
    };
    Error::new(status, format_args!("{error}"))
}
