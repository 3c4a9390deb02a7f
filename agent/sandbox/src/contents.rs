//! What a module holds, read without compiling it.

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use offhost_abi::{NULL_GUARD_BYTES, NULL_GUARD_SECTION};
use offhost_device::DeviceId;
use offhost_image::{Architecture, Sm};
use wasmtime::wasmparser::{ExternalKind, Operator, Parser, Payload};

use crate::compiler::MAX_MODULE_BYTES;
use crate::stacks;

const MAGIC: &[u8] = b"\0asm";
/// Each may have to be unpacked.
const MAX_SEARCHED_CONTAINERS: usize = 64;

/// The size of a guest's pointers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Width {
    Wasm32,
    Wasm64,
}

/// How a guest has arranged its memory.
#[derive(Clone, Copy)]
pub struct Layout {
    /// That of its first memory.
    pub width: Width,
    /// Whether it is a wasm64 guest that leaves its lowest addresses unused.
    pub has_null_guard: bool,
    /// The size of the stack above that guard, if it exports its stack pointer.
    pub stack_bytes: Option<u64>,
}

impl Layout {
    /// The compiler finds what is wrong with a damaged module.
    pub fn of(wasm: &[u8]) -> Self {
        let (mut is_wide, mut asks_for_guard, mut globals, mut pointer) =
            (false, false, None, None);
        for payload in Parser::new(0).parse_all(wasm).map_while(Result::ok) {
            match payload {
                Payload::MemorySection(memories) => {
                    is_wide = matches!(memories.into_iter().next(), Some(Ok(it)) if it.memory64);
                }
                Payload::GlobalSection(section) => globals = Some(section),
                Payload::ExportSection(exports) => {
                    pointer = exports.into_iter().map_while(Result::ok).find(|export| {
                        (export.name, export.kind) == (stacks::POINTER_EXPORT, ExternalKind::Global)
                    });
                }
                Payload::CustomSection(section) => {
                    asks_for_guard |= section.name() == NULL_GUARD_SECTION;
                }
                _ => {}
            }
        }
        // No global can be imported, so their numbers are their places in the section.
        let stack_top = || {
            let global = globals?.into_iter().nth(pointer?.index as usize)?.ok()?;
            match global.init_expr.get_operators_reader().read().ok()? {
                Operator::I64Const { value } => u64::try_from(value).ok(),
                _ => None,
            }
        };
        let has_null_guard = is_wide && asks_for_guard;
        let stack_top = stack_top().filter(|_| has_null_guard);
        Self {
            width: if is_wide { Width::Wasm64 } else { Width::Wasm32 },
            has_null_guard,
            stack_bytes: stack_top.and_then(|top| top.checked_sub(NULL_GUARD_BYTES)),
        }
    }
}

/// The parts of a module that concern offhost.
#[derive(Default)]
pub struct Contents<'a> {
    /// The module and the name of each import.
    pub imports: Vec<(&'a str, &'a str)>,
    /// The memory that it starts with.
    pub memory_bytes: u64,
    /// The containers of device images in its data.
    pub containers: Vec<&'a [u8]>,
}

impl<'a> Contents<'a> {
    /// Whether a file claims to hold WebAssembly.
    pub fn is_wasm(file: &[u8]) -> bool {
        without_script(file).starts_with(MAGIC)
    }

    /// Reads a module.
    pub fn read(file: &'a [u8]) -> Result<Self> {
        let wasm = module_in(file)?;
        let mut contents = Self::default();
        let read = Parser::new(0).parse_all(wasm).try_for_each(|payload| contents.add(payload?));
        read.map(|()| contents).context("the module is not valid")
    }

    fn add(&mut self, payload: Payload<'a>) -> Result<()> {
        match payload {
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    self.imports.push(import.map(|import| (import.module, import.name))?);
                }
            }
            Payload::MemorySection(memories) => {
                for memory in memories {
                    let bytes = memory?.initial.saturating_mul(64 << 10);
                    self.memory_bytes = self.memory_bytes.saturating_add(bytes);
                }
            }
            Payload::DataSection(segments) => {
                for segment in segments {
                    self.containers.extend(offhost_image::find_containers(segment?.data));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// The device for a guest that was given none: the CPU, unless its images are all for GPUs and the
/// simulator can run one.
pub fn usual_device(file: &[u8]) -> DeviceId {
    let containers = Contents::read(file).unwrap_or_default().containers;
    let has_image_for = |architecture| {
        let mut searched = containers.iter().take(MAX_SEARCHED_CONTAINERS);
        searched.any(|container| offhost_image::select(container, architecture).is_ok())
    };
    let simulator = Architecture::Simulated(Sm { number: 80, suffix: None });
    match !has_image_for(Architecture::X86(4)) && has_image_for(simulator) {
        true => DeviceId::SIM,
        false => DeviceId::CPU,
    }
}

/// An executable guest starts with a shell script. A script has no zero byte, and a module starts
/// with one.
fn without_script(file: &[u8]) -> &[u8] {
    let script_bytes = || file.iter().position(|&byte| byte == 0);
    &file[file.starts_with(b"#!").then(script_bytes).flatten().unwrap_or(0)..]
}

/// The module in a guest's file. Refuses, in plain words, the files that people mistake for one.
pub fn module_in(file: &[u8]) -> Result<&[u8]> {
    let wasm = without_script(file);
    ensure!(!wasm.is_empty(), "the file is empty");
    ensure!(
        wasm.starts_with(MAGIC),
        "not a binary WebAssembly module; build the guest for wasm32-wasip1"
    );
    ensure!(
        !Parser::is_component(wasm),
        "a WebAssembly component, not a core module; build the guest for wasm32-wasip1"
    );
    let limit = ByteSize(MAX_MODULE_BYTES);
    ensure!(wasm.len() as u64 <= MAX_MODULE_BYTES, "a module may have {limit}");
    Ok(wasm)
}
