//! Branches, calls and barriers.

use super::decoder::Decoder;
use super::operation::{Barrier, Call, Callee, Operation, Reduction, action, infallible};
use crate::error::{Cause, Result, lane_fault};
use crate::machine::{Slot, Source};
use crate::symbols::Symbol;
use crate::syntax::{Operand, Type};

pub fn decode(decoder: &mut Decoder<'_, '_, '_>) -> Result<Operation> {
    decoder.flag("uni");
    match decoder.opcode {
        "bra" => name(decoder).and_then(|name| label(decoder, name)).map(Operation::Branch),
        "brx" => {
            let (_, index, table) =
                (decoder.required("idx")?, decoder.source(Type::U32)?, name(decoder)?);
            match decoder.scope.branch_table(table) {
                Some(targets) => Ok(Operation::BranchByIndex(index, targets)),
                None => decoder.wrong_operands(),
            }
        }
        "call" => call(decoder),
        "ret" => Ok(Operation::Return),
        "exit" => Ok(Operation::Exit),
        "bar" | "barrier" => barrier(decoder),
        "nanosleep" => {
            decoder.kind().and_then(|kind| decoder.source(kind))?;
            infallible(|lanes| lanes.note_waiting())
        }
        _ => action(|lanes| lane_fault(Cause::Other, lanes.first(), "reached a `trap`")),
    }
}

fn name<'a>(decoder: &mut Decoder<'_, 'a, '_>) -> Result<&'a str> {
    match *decoder.operand()? {
        Operand::Name(name, 0) => Ok(name),
        _ => decoder.wrong_operands(),
    }
}

fn label<'a>(decoder: &mut Decoder<'_, 'a, '_>, name: &'a str) -> Result<u32> {
    match decoder.symbol(name)? {
        Symbol::Label(instruction) => Ok(instruction),
        _ => decoder.wrong_operands(),
    }
}

fn call(decoder: &mut Decoder<'_, '_, '_>) -> Result<Operation> {
    let (results, callee, arguments) = (slots(decoder)?, name(decoder)?, slots(decoder)?);
    let callee = match decoder.symbol(callee)? {
        Symbol::Routine(routine) => Callee::Routine(routine),
        Symbol::Function(_) => Callee::At(decoder.address_of(callee, 0)?.base),
        // An indirect call ends with the name of its prototype.
        Symbol::Register(register, _) => {
            name(decoder).map(|_| Callee::At(Source::Register(register)))?
        }
        _ => return decoder.wrong_operands(),
    };
    Ok(Operation::Call(Box::new(Call { callee, arguments, results })))
}

/// Decodes a list of parameters in parentheses, if one comes next.
fn slots(decoder: &mut Decoder<'_, '_, '_>) -> Result<Vec<Slot>> {
    let Some(Operand::List(names)) = decoder.peek(0) else { return Ok(Vec::new()) };
    decoder.operand()?;
    let slots = names.iter().map(|operand| match *operand {
        Operand::Name(name, 0) if let Symbol::InFrame(slot) = decoder.symbol(name)? => Ok(slot),
        _ => decoder.wrong_operands(),
    });
    slots.collect()
}

fn barrier(decoder: &mut Decoder<'_, '_, '_>) -> Result<Operation> {
    decoder.flag("cta");
    decoder.flag("aligned");
    let kind = decoder.required("sync arrive red")?;
    let result = (kind == "red").then(|| decoder.result()).transpose()?;
    let number = decoder.source(Type::U32)?;
    let threads =
        decoder.peek(usize::from(kind == "red")).map(|_| decoder.source(Type::U32)).transpose()?;
    let reduction = result.map(|result| {
        let outcome: fn(u32, u32) -> u64 = match decoder.required("popc and or")? {
            "popc" => |true_count, _| true_count.into(),
            "and" => |_, false_count| (false_count == 0).into(),
            _ => |true_count, _| (true_count > 0).into(),
        };
        decoder.kind()?;
        Ok(Reduction { result, condition: decoder.condition()?, outcome })
    });
    let (waits, reduction) = (kind != "arrive", reduction.transpose()?);
    Ok(Operation::Barrier(Box::new(Barrier { number, threads, waits, reduction })))
}
