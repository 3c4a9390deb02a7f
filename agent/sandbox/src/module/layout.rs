//! How a guest has arranged its memory.

use offhost_abi::{NULL_GUARD_BYTES, NULL_GUARD_SECTION};
use serde::{Deserialize, Serialize};
use wasmtime::wasmparser::{ExternalKind, Operator, Parser, Payload};

use crate::stacks;

/// The size of a guest's pointers.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Width {
    Wasm32,
    Wasm64,
}

/// What the worker must know of a guest's memory.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Layout {
    /// That of its first memory.
    pub width: Width,
    /// Whether it is a wasm64 guest that leaves its lowest addresses unused.
    pub has_null_guard: bool,
    /// The size of the stack above that guard, if it exports its stack pointer.
    pub stack_bytes: Option<u64>,
}

impl Layout {
    /// It ignores damage, which compiling reports.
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
