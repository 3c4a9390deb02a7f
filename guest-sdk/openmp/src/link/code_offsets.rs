//! Keeps the functions of the code section at their offsets when more are appended.
//!
//! DWARF's addresses are offsets in that section, which starts with the number of functions. That
//! number takes another byte from 128 on, and again from 16,384. The first function then gives up a
//! byte: its body moves to the end, and a shorter one calls it. It is the linker's own
//! `__wasm_call_ctors`, which has no debug information.

use anyhow::{Context, Result};
use wasm_encoder::Encode;
use wasmparser::BinaryReader;

pub const CALL: u8 = 0x10;
pub const NOP: u8 = 0x01;
const END: u8 = 0x0b;
const NO_LOCALS: u8 = 0;

/// Returns by how many bytes the number of functions grows.
pub fn growth(count: u32, added: u32) -> usize {
    encoded(count + added).len() - encoded(count).len()
}

/// Returns the first of the encoded `functions`, with its size.
pub fn first_of(functions: &[u8]) -> Result<&[u8]> {
    let mut reader = BinaryReader::new(functions, 0);
    reader.read_reader()?;
    Ok(&functions[..reader.current_position()])
}

/// Returns a function that only calls `callee`. With its size, it takes exactly `bytes`.
pub fn forwarder(callee: u32, bytes: usize) -> Result<Vec<u8>> {
    // The size is padded, so that its own length is known.
    const SIZE_BYTES: usize = 3;
    let call = [&[NO_LOCALS, CALL][..], &encoded(callee)].concat();
    let size = bytes.saturating_sub(SIZE_BYTES);
    let padding = size.checked_sub(call.len() + 1).context("the first function is too short")?;
    let size = [size as u8 | 0x80, (size >> 7) as u8 | 0x80, (size >> 14) as u8];
    Ok([&size[..], &call, &vec![NOP; padding], &[END]].concat())
}

fn encoded(number: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    number.encode(&mut bytes);
    bytes
}

#[cfg(test)]
mod tests {
    use wasm_encoder::{
        CodeSection, ConstExpr, DataSection, ExportKind, ExportSection, Function, FunctionSection,
        GlobalSection, GlobalType, Module, TypeSection, ValType,
    };
    use wasmparser::{Operator, Parser, Payload};

    use crate::link::indirect_calls::{TYPES_SYMBOL, with_adapters};

    /// Returns a module whose functions each call the last one, often and then through a pointer.
    fn module_of(count: u32) -> Vec<u8> {
        let (mut types, mut globals, mut exports) =
            (TypeSection::new(), GlobalSection::new(), ExportSection::new());
        types.ty().function([], []);
        let address = GlobalType { val_type: ValType::I64, mutable: false, shared: false };
        globals.global(address, &ConstExpr::i64_const(0));
        exports.export(TYPES_SYMBOL, ExportKind::Global, 0);
        let mut body = Function::new([]);
        (0..4).for_each(|_| _ = body.instructions().call(count - 1));
        body.instructions().i64_const(1).call_indirect(0, 0).end();
        let (mut functions, mut code) = (FunctionSection::new(), CodeSection::new());
        for _ in 0..count {
            functions.function(0);
            code.function(&body);
        }
        let mut module = Module::new();
        module.section(&types).section(&functions).section(&globals).section(&exports);
        module.section(&code).section(&DataSection::new());
        module.finish()
    }

    /// Returns each function's offset in the code section, and the first function that it calls.
    fn functions_of(module: &[u8]) -> Vec<(usize, Option<u32>)> {
        let (mut functions, mut start) = (Vec::new(), 0);
        for payload in Parser::new(0).parse_all(module) {
            match payload.unwrap() {
                Payload::CodeSectionStart { range, .. } => start = range.start,
                Payload::CodeSectionEntry(body) => {
                    let callee = match body.get_operators_reader().unwrap().read().unwrap() {
                        Operator::Call { function_index } => Some(function_index),
                        _ => None,
                    };
                    functions.push((body.range().start - start, callee));
                }
                _ => {}
            }
        }
        functions
    }

    #[test]
    fn adapters_leave_the_programs_functions_at_their_offsets() {
        // The rewrite adds an adapter, one dispatcher and its converter.
        for (count, moves) in [(124, false), (125, true), (128, false), (16_383, true)] {
            let module = module_of(count);
            let [before, after] =
                [&module, &with_adapters(&module).unwrap()].map(|it| functions_of(it));
            assert!(before[1..] == after[1..before.len()], "{count}");
            let first_body = if moves { after[0].1.unwrap() as usize } else { 0 };
            assert_eq!(first_body, if moves { after.len() - 1 } else { 0 }, "{count}");
            assert_eq!(after[first_body].1, before[0].1, "{count}");
        }
    }
}
