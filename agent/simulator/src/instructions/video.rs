//! The video instructions, which work on a word, its two halves or its four bytes.
//!
//! Operand selectors are not supported. Compilers and CUDA's headers do not use them.

use super::compare::{holds, outcomes};
use super::decoder::Decoder;
use super::operation::{Operation, each_lane};
use crate::error::Result;
use crate::syntax::{Integer, Type};

pub fn decode(decoder: &mut Decoder<'_, '_, '_>) -> Result<Operation> {
    let (name, parts) = match decoder.opcode.split_at(decoder.opcode.len() - 1) {
        (name, "2") => (name, 2),
        (name, "4") => (name, 4),
        _ => (decoder.opcode, 1),
    };
    // For `vset` this is the set of outcomes, and for a shift it is whether the amount wraps.
    let mut mode = 0;
    let operation: fn(i128, i128, u64) -> i128 = match name {
        "vadd" => |a, b, _| a + b,
        "vsub" => |a, b, _| a - b,
        "vabsdiff" => |a, b, _| (a - b).abs(),
        "vmin" => |a, b, _| a.min(b),
        "vmax" => |a, b, _| a.max(b),
        "vavrg" if parts > 1 => |a, b, _| (a + b + i128::from(a + b >= 0)) >> 1,
        "vset" if let Some(outcomes) = decoder.modifier(outcomes) => {
            mode = outcomes;
            |a, b, outcomes| holds(a, b, outcomes).into()
        }
        "vshl" | "vshr" if parts == 1 => {
            mode = (decoder.required("clamp wrap")? == "wrap").into();
            match name {
                "vshl" => |a, b, wraps| a << amount(b, wraps),
                _ => |a, b, wraps| a >> amount(b, wraps),
            }
        }
        _ => return decoder.unsupported(),
    };
    let bits = 32 / parts;
    let mut part =
        || decoder.required("u32 s32").map(|it| Integer { bits, is_signed: it == "s32" });
    let to = if name == "vset" { Integer { bits, is_signed: false } } else { part()? };
    let (left, right) = (part()?, part()?);
    let (saturates, accumulates) = (decoder.flag("sat"), decoder.flag("add"));
    let (result, [a, b]) = decoder.result_and_sources(Type::U32)?;
    let c = if parts > 1 || accumulates { decoder.source(Type::U32)? } else { b };
    each_lane(result, [a, b, c], move |[a, b, c]| {
        let outcomes = (0..32).step_by(bits as usize).map(|shift| {
            let value = operation(left.value(a >> shift), right.value(b >> shift), mode);
            (if saturates { to.saturate(value) } else { value as u64 }, shift)
        });
        match accumulates {
            true => outcomes.fold(c, |sum, (value, _)| sum.wrapping_add(value)),
            false => outcomes.map(|(value, shift)| (value & ((1 << bits) - 1)) << shift).sum(),
        }
    })
}

fn amount(count: i128, wraps: u64) -> u32 {
    if wraps == 1 { count as u32 % 32 } else { (count as u32).min(32) }
}
