//! Lets a function be called through a pointer of another type, as it can be on x86-64.
//!
//! WebAssembly traps on such a call. So each indirect call is redirected to a dispatcher for its
//! type, which looks up the callee's type. If the two differ, a converter and then the adapter pass
//! the arguments as x86-64's registers would: the integers in order, and the floating-point numbers
//! in order. The converter is a function of its own, so that the dispatcher needs no stack frame.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result};
use wasm_encoder::{BlockType, ConstExpr, Encode, Function, InstructionSink, MemArg, SectionId};
use wasmparser::{
    BinaryReader, ElementItems, ElementKind, FuncType, Operator, Parser, Payload, TypeRef, ValType,
};

use super::code_offsets::{self, CALL, NOP};

/// An array in `libc/start.c` with a `u16` for each function pointer. An entry is the callee's type
/// index plus one, or zero if the adapter cannot call that type.
pub const TYPES_SYMBOL: &str = "offhost_function_types";
const MOST_POINTERS: usize = 65536;

/// The adapter takes this many integers and floats, and then the pointer. It returns one of each.
const INTEGERS: u32 = 16;
const FLOATS: u32 = 8;

/// What the rewrite needs to know about a module.
#[derive(Default)]
struct ModuleInfo {
    types: Vec<FuncType>,
    type_of_function: Vec<u32>,
    /// The number of functions that are not imported, and where their bodies lie.
    body_count: u32,
    bodies: Range<usize>,
    /// What [`TYPES_SYMBOL`] is to hold.
    pointer_types: Vec<u16>,
    types_address: u64,
    /// The indirect calls, by their type.
    calls: BTreeMap<u32, Vec<Range<usize>>>,
}

pub fn with_adapters(module: &[u8]) -> Result<Vec<u8>> {
    let info = ModuleInfo::of(module).context("cannot read the linked module")?;
    let adapter = info.type_of_function.len() as u32;
    let (mut module, mut added) = (module.to_vec(), Additions::default());
    added.function(&info, &adapter_type(), &info.adapter());
    for (dispatcher, (&called_as, calls)) in (adapter + 1..).step_by(2).zip(&info.calls) {
        let signature = &info.types[called_as as usize];
        let parameters = signature.params().iter().copied().chain([ValType::I64]);
        let signature = FuncType::new(parameters, signature.results().iter().copied());
        added.function(&info, &signature, &info.dispatcher(called_as, dispatcher + 1));
        added.function(&info, &signature, &info.converter(called_as, adapter));

        // The linker pads a call's indices, so the new call fits in place and debug offsets stay
        // valid.
        let mut call = vec![CALL];
        dispatcher.encode(&mut call);
        for place in calls.iter().filter(|place| place.len() >= call.len()) {
            module[place.clone()].fill(NOP);
            module[place.start..][..call.len()].copy_from_slice(&call);
        }
    }
    added.keep_code_offsets(&info, &module[info.bodies.clone()])?;
    added.data.push(0);
    ConstExpr::i64_const(info.types_address.cast_signed()).encode(&mut added.data);
    let types: Vec<_> = info.pointer_types.iter().flat_map(|entry| entry.to_le_bytes()).collect();
    types.encode(&mut added.data);
    added.put_into(&module)
}

impl ModuleInfo {
    fn of(module: &[u8]) -> Result<Self> {
        let (mut info, mut globals) = (Self::default(), Vec::new());
        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                Payload::TypeSection(types) => {
                    info.types = types.into_iter_err_on_gc_types().collect::<Result<_, _>>()?;
                }
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        if let TypeRef::Func(type_index) = import?.ty {
                            info.type_of_function.push(type_index);
                        }
                    }
                }
                Payload::FunctionSection(functions) => {
                    for type_index in functions {
                        info.type_of_function.push(type_index?);
                    }
                }
                Payload::GlobalSection(section) => {
                    globals = section.into_iter().collect::<Result<_, _>>()?;
                }
                Payload::ExportSection(exports) => {
                    let export = exports.into_iter().flatten().find(|e| e.name == TYPES_SYMBOL);
                    let global = export.and_then(|export| globals.get(export.index as usize));
                    info.types_address = number(&global.context("it has no runtime")?.init_expr)?;
                }
                Payload::ElementSection(elements) => {
                    elements.into_iter().try_for_each(|element| info.add_pointers(element?))?;
                }
                Payload::CodeSectionStart { count, range, size } => {
                    (info.body_count, info.bodies) = (count, range.end - size as usize..range.end);
                }
                Payload::CodeSectionEntry(body) => info.add_calls(body.get_operators_reader()?)?,
                _ => {}
            }
        }
        info.pointer_types.truncate(MOST_POINTERS);
        Ok(info)
    }

    fn add_pointers(&mut self, element: wasmparser::Element<'_>) -> Result<()> {
        if let (ElementKind::Active { offset_expr, .. }, ElementItems::Functions(functions)) =
            (element.kind, element.items)
        {
            self.pointer_types.resize(number(&offset_expr)? as usize, 0);
            for function in functions {
                let type_index = self.type_of_function[function? as usize];
                let entry = u16::try_from(type_index + 1).ok().filter(|_| self.fits(type_index));
                self.pointer_types.push(entry.unwrap_or(0));
            }
        }
        Ok(())
    }

    fn add_calls(&mut self, mut operators: wasmparser::OperatorsReader<'_>) -> Result<()> {
        while !operators.eof() {
            if let (Operator::CallIndirect { type_index, .. }, start) =
                operators.read_with_offset()?
                && self.fits(type_index)
            {
                self.calls
                    .entry(type_index)
                    .or_default()
                    .push(start..operators.original_position());
            }
        }
        Ok(())
    }

    /// Returns whether the adapter can carry a type's arguments and result.
    fn fits(&self, type_index: u32) -> bool {
        let signature = &self.types[type_index as usize];
        let is_scalar = |kind: &ValType| is_integer(kind) || is_float(kind);
        let count = |is_kind: fn(&ValType) -> bool| {
            signature.params().iter().filter(|kind| is_kind(kind)).count()
        };
        signature.params().iter().chain(signature.results()).all(is_scalar)
            && signature.results().len() <= 1
            && count(is_integer) <= INTEGERS as usize
            && count(is_float) <= FLOATS as usize
    }

    /// Emits code that pushes the [`TYPES_SYMBOL`] entry of the function pointer in local
    /// `pointer`.
    fn load_type(&self, code: &mut InstructionSink<'_>, pointer: u32) {
        let entry = MemArg { offset: self.types_address, align: 1, memory_index: 0 };
        code.local_get(pointer).i64_const(1).i64_shl().i32_load16_u(entry);
    }

    fn dispatcher(&self, called_as: u32, converter: u32) -> Function {
        let pointer = self.types[called_as as usize].params().len() as u32;
        let callee_type = pointer + 1;
        let mut function = Function::new([(1, wasm_encoder::ValType::I32)]);
        let code = &mut function.instructions();

        code.block(BlockType::Empty);
        code.local_get(pointer).i64_const(self.pointer_types.len() as i64).i64_ge_u().br_if(0);
        self.load_type(code, pointer);
        code.local_tee(callee_type).i32_const(called_as as i32 + 1).i32_eq().br_if(0);
        code.local_get(callee_type).i32_eqz().br_if(0);
        (0..=pointer).for_each(|local| _ = code.local_get(local));
        code.return_call(converter).end();

        (0..=pointer).for_each(|local| _ = code.local_get(local));
        code.return_call_indirect(0, called_as).end();
        function
    }

    fn converter(&self, called_as: u32, adapter: u32) -> Function {
        let signature = &self.types[called_as as usize];
        let arguments = || (0..).zip(signature.params());
        let pointer = signature.params().len() as u32;
        let float_result = pointer + 1;
        let mut function = Function::new([(1, wasm_encoder::ValType::F64)]);
        let code = &mut function.instructions();
        for (is_kind, registers) in
            [(is_integer as fn(&ValType) -> bool, INTEGERS), (is_float, FLOATS)]
        {
            let mut given = arguments().filter(|(_, kind)| is_kind(kind));
            for _ in 0..registers {
                match given.next() {
                    Some((local, kind)) => widen(code.local_get(local), kind),
                    None if is_kind(&ValType::I64) => drop(code.i64_const(0)),
                    None => drop(code.f64_const(0.0.into())),
                }
            }
        }
        code.local_get(pointer).call(adapter).local_set(float_result);
        if let Some(kind) = signature.results().first() {
            if is_float(kind) {
                code.local_get(float_result);
            }
            narrow(code, kind);
        }
        code.return_().end();
        function
    }

    fn adapter(&self) -> Function {
        let pointer = INTEGERS + FLOATS;
        let mut function = Function::new([]);
        let code = &mut function.instructions();
        let entries: std::collections::BTreeSet<_> = self.pointer_types.iter().collect();
        for type_index in entries.into_iter().filter_map(|&entry| u32::from(entry).checked_sub(1)) {
            let signature = &self.types[type_index as usize];
            let result = signature.results().first();
            self.load_type(code, pointer);
            code.i32_const(type_index as i32 + 1).i32_eq().if_(BlockType::Empty);
            if !result.is_some_and(is_integer) {
                code.i64_const(0);
            }
            let (mut integers, mut floats) = (0.., INTEGERS..);
            for kind in signature.params() {
                let register = if is_integer(kind) { integers.next() } else { floats.next() };
                narrow(code.local_get(register.expect("the range has no end")), kind);
            }
            code.local_get(pointer).call_indirect(0, type_index);
            result.into_iter().for_each(|kind| widen(code, kind));
            if !result.is_some_and(is_float) {
                code.f64_const(0.0.into());
            }
            code.return_().end();
        }
        code.unreachable().end();
        function
    }
}

fn adapter_type() -> FuncType {
    let integers = [ValType::I64; INTEGERS as usize].into_iter();
    let parameters = integers.chain([ValType::F64; FLOATS as usize]).chain([ValType::I64]);
    FuncType::new(parameters, [ValType::I64, ValType::F64])
}

fn is_integer(kind: &ValType) -> bool {
    matches!(kind, ValType::I32 | ValType::I64)
}

fn is_float(kind: &ValType) -> bool {
    matches!(kind, ValType::F32 | ValType::F64)
}

/// Emits code that widens a 32-bit value, which occupies the low half of its register.
fn widen(code: &mut InstructionSink<'_>, kind: &ValType) {
    match kind {
        ValType::I32 => code.i64_extend_i32_u(),
        ValType::F32 => code.i32_reinterpret_f32().i64_extend_i32_u().f64_reinterpret_i64(),
        _ => code,
    };
}

fn narrow(code: &mut InstructionSink<'_>, kind: &ValType) {
    match kind {
        ValType::I32 => code.i32_wrap_i64(),
        ValType::F32 => code.i64_reinterpret_f64().i32_wrap_i64().f32_reinterpret_i32(),
        _ => code,
    };
}

fn number(expression: &wasmparser::ConstExpr<'_>) -> Result<u64> {
    match expression.get_operators_reader().read()? {
        Operator::I64Const { value } => Ok(value.cast_unsigned()),
        other => anyhow::bail!("expected an address, but found {other:?}"),
    }
}

/// Encoded entries to append to a module's sections.
#[derive(Default)]
struct Additions {
    type_count: u32,
    function_count: u32,
    types: Vec<u8>,
    functions: Vec<u8>,
    code: Vec<u8>,
    /// The length of the module's first function, and a shorter one to put in its place.
    first_function: Option<(usize, Vec<u8>)>,
    /// One data segment.
    data: Vec<u8>,
}

impl Additions {
    fn function(&mut self, info: &ModuleInfo, signature: &FuncType, body: &Function) {
        const FUNCTION_TYPE: u8 = 0x60;
        self.types.push(FUNCTION_TYPE);
        for kinds in [signature.params(), signature.results()] {
            let encoded = |kind: &ValType| match kind {
                ValType::I32 => wasm_encoder::ValType::I32,
                ValType::I64 => wasm_encoder::ValType::I64,
                ValType::F32 => wasm_encoder::ValType::F32,
                _ => wasm_encoder::ValType::F64,
            };
            kinds.iter().map(encoded).collect::<Vec<_>>().encode(&mut self.types);
        }
        (info.types.len() as u32 + self.type_count).encode(&mut self.functions);
        body.encode(&mut self.code);
        self.type_count += 1;
        self.function_count += 1;
    }

    /// Moves the first function if that is needed, as [`code_offsets`] explains. Call it last.
    fn keep_code_offsets(&mut self, info: &ModuleInfo, bodies: &[u8]) -> Result<()> {
        if code_offsets::growth(info.body_count, self.function_count) == 0 {
            return Ok(());
        }
        let (first, known) = (code_offsets::first_of(bodies)?, info.type_of_function.len());
        let moved = known as u32 + self.function_count;
        info.type_of_function[known - info.body_count as usize].encode(&mut self.functions);
        self.code.extend(first);
        self.function_count += 1;
        let bytes = first.len() - code_offsets::growth(info.body_count, self.function_count);
        self.first_function = Some((first.len(), code_offsets::forwarder(moved, bytes)?));
        Ok(())
    }

    fn put_into(&self, module: &[u8]) -> Result<Vec<u8>> {
        let additions = [
            (SectionId::Type, self.type_count, &self.types[..]),
            (SectionId::Function, self.function_count, &self.functions),
            (SectionId::Code, self.function_count, &self.code),
            (SectionId::DataCount, 1, &[]),
            (SectionId::Data, 1, &self.data),
        ];
        let mut extended = wasm_encoder::Module::new();
        for payload in Parser::new(0).parse_all(module) {
            let Some((id, range)) = payload?.as_section() else { continue };
            let mut data = module[range].to_vec();
            if let Some((_, count, entries)) = additions.iter().find(|(kind, ..)| *kind as u8 == id)
            {
                let (mut reader, mut longer) = (BinaryReader::new(&data, 0), Vec::new());
                (reader.read_var_u32()? + count).encode(&mut longer);
                let mut kept = reader.current_position();
                if let Some((replaced, first)) = &self.first_function
                    && id == SectionId::Code as u8
                {
                    longer.extend(first);
                    kept += replaced;
                }
                data = [&longer, &data[kept..], entries].concat();
            }
            extended.section(&wasm_encoder::RawSection { id, data: &data });
        }
        Ok(extended.finish())
    }
}
