//! What a module holds, read without compiling it.

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use wasmtime::wasmparser::{Parser, Payload};

use crate::compiler::MAX_MODULE_BYTES;

const MAGIC: &[u8] = b"\0asm";

/// The size of a guest's pointers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Wasm32,
    Wasm64,
}

impl Width {
    /// That of a module's first memory. The compiler finds what is wrong with a damaged module.
    pub fn of(wasm: &[u8]) -> Self {
        let mut payloads = Parser::new(0).parse_all(wasm).map_while(Result::ok);
        let memory = payloads.find_map(|payload| match payload {
            Payload::MemorySection(memories) => memories.into_iter().next()?.ok(),
            _ => None,
        });
        if memory.is_some_and(|memory| memory.memory64) { Self::Wasm64 } else { Self::Wasm32 }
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
    /// Whether the bytes claim to be WebAssembly.
    pub fn is_wasm(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
    }

    /// Reads a module.
    pub fn read(wasm: &'a [u8]) -> Result<Self> {
        check_header(wasm)?;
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

/// Refuses, in plain words, the files that people mistake for a guest.
pub fn check_header(wasm: &[u8]) -> Result<()> {
    ensure!(!wasm.is_empty(), "the file is empty");
    ensure!(
        Contents::is_wasm(wasm),
        "not a binary WebAssembly module; build the guest for wasm32-wasip1"
    );
    ensure!(
        !Parser::is_component(wasm),
        "a WebAssembly component, not a core module; build the guest for wasm32-wasip1"
    );
    let limit = ByteSize(MAX_MODULE_BYTES);
    ensure!(wasm.len() as u64 <= MAX_MODULE_BYTES, "a module may have {limit}");
    Ok(())
}
