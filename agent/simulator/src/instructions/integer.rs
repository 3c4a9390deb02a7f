//! Integer arithmetic.

use super::decoder::Decoder;
use super::operation::{Operation, action};
use crate::error::Result;
use crate::machine::each;
use crate::syntax::{Integer, Type};

pub fn decode(decoder: &mut Decoder<'_, '_, '_>) -> Result<Operation> {
    let integer = decoder.integer_kind()?;
    let kind = Type::Integer(integer);
    let value = move |register| integer.value(register);
    if decoder.has("cc") || ["addc", "subc", "madc"].contains(&decoder.opcode) {
        return with_carry(decoder, integer);
    }
    let is_narrow = integer.bits <= 32;
    let is_saturating = matches!(decoder.opcode, "add" | "sub") && decoder.flag("sat");
    match decoder.opcode {
        "add" if is_saturating => {
            decoder.scalar(kind, move |[a, b]| integer.saturate(value(a) + value(b)))
        }
        "sub" if is_saturating => {
            decoder.scalar(kind, move |[a, b]| integer.saturate(value(a) - value(b)))
        }
        "add" => decoder.simd(kind, move |[a, b]| a.wrapping_add(b)),
        "sub" => decoder.simd(kind, move |[a, b]| a.wrapping_sub(b)),
        "neg" => decoder.simd(kind, move |[a]| a.wrapping_neg()),
        "abs" => decoder.scalar(kind, move |[a]| value(a).unsigned_abs() as u64),
        "min" => {
            decoder.simd(kind, move |[a, b]| if integer.rank(a) < integer.rank(b) { a } else { b })
        }
        "max" => {
            decoder.simd(kind, move |[a, b]| if integer.rank(a) > integer.rank(b) { a } else { b })
        }
        "sad" => decoder
            .scalar(kind, move |[a, b, c]| c.wrapping_add(value(a).abs_diff(value(b)) as u64)),
        // PTX leaves division by zero unspecified. Here it gives all ones, and does not trap.
        "div" => decoder.scalar(kind, move |[a, b]| divide(integer, a, b).0),
        "rem" => decoder.scalar(kind, move |[a, b]| divide(integer, a, b).1),
        "mul" => match decoder.required("lo hi wide")? {
            "lo" if is_narrow => decoder.simd(kind, move |[a, b]| word_product(a, b)),
            "wide" if kind == Type::U32 => decoder.simd(kind, move |[a, b]| word_product(a, b)),
            "lo" => decoder.simd(kind, move |[a, b]| a.wrapping_mul(b)),
            "hi" => decoder.scalar(kind, move |[a, b]| high_product(integer, a, b)),
            _ => {
                decoder.simd(kind, move |[a, b]| integer.extend(a).wrapping_mul(integer.extend(b)))
            }
        },
        "mad" => match decoder.required("lo hi wide")? {
            "lo" if is_narrow => {
                decoder.simd(kind, move |[a, b, c]| word_product(a, b).wrapping_add(c))
            }
            "lo" => decoder.simd(kind, move |[a, b, c]| a.wrapping_mul(b).wrapping_add(c)),
            "hi" if decoder.flag("sat") => decoder.scalar(kind, move |[a, b, c]| {
                integer.saturate(value(high_product(integer, a, b)) + value(c))
            }),
            "hi" => {
                decoder.scalar(kind, move |[a, b, c]| high_product(integer, a, b).wrapping_add(c))
            }
            _ => decoder.simd(kind, move |[a, b, c]| {
                integer.extend(a).wrapping_mul(integer.extend(b)).wrapping_add(c)
            }),
        },
        "mul24" | "mad24" => {
            let (narrow, shift) = (
                Integer { bits: 24, ..integer },
                if decoder.required("lo hi")? == "hi" { 16 } else { 0 },
            );
            let product = move |a, b| ((narrow.value(a) * narrow.value(b)) >> shift) as u64;
            let saturates = decoder.opcode == "mad24" && shift > 0 && decoder.flag("sat");
            match decoder.opcode {
                "mul24" => decoder.scalar(kind, move |[a, b]| product(a, b)),
                _ if saturates => decoder.scalar(kind, move |[a, b, c]| {
                    integer.saturate(value(product(a, b)) + value(c))
                }),
                _ => decoder.scalar(kind, move |[a, b, c]| product(a, b).wrapping_add(c)),
            }
        }
        _ => {
            // `dp4a` has four bytes in each operand. `dp2a` has two halves, and two bytes of four.
            let (count, skipped) = match decoder.opcode {
                "dp4a" => (4, 0),
                _ => (2, if decoder.required("lo hi")? == "hi" { 16 } else { 0 }),
            };
            let (left, right) = (
                Integer { bits: 32 / count, ..integer },
                Integer { bits: 8, ..decoder.integer_kind()? },
            );
            let term = move |a: u64, b: u64, i: u32| {
                left.value(a >> (i * left.bits)) * right.value(b >> (skipped + 8 * i))
            };
            decoder.scalar(kind, move |[a, b, c]| {
                c.wrapping_add((0..count).map(|i| term(a, b, i)).sum::<i128>() as u64)
            })
        }
    }
}

/// Multiplies the low 32 bits, which vectorises much better than a 64-bit multiplication.
#[inline(always)]
fn word_product(a: u64, b: u64) -> u64 {
    u64::from(a as u32) * u64::from(b as u32)
}

fn high_product(integer: Integer, a: u64, b: u64) -> u64 {
    (integer.value(a).wrapping_mul(integer.value(b)) >> integer.bits) as u64
}

/// Returns the quotient and the remainder.
#[inline]
fn divide(integer: Integer, a: u64, b: u64) -> (u64, u64) {
    match (integer.extend(a), integer.extend(b)) {
        (_, 0) => (u64::MAX, u64::MAX),
        (a, b) if integer.is_signed => {
            let (a, b) = (a.cast_signed(), b.cast_signed());
            (a.wrapping_div(b).cast_unsigned(), a.wrapping_rem(b).cast_unsigned())
        }
        (a, b) => (a / b, a % b),
    }
}

/// Decodes the instructions that read or write the carry flag.
///
/// A subtraction adds the complement, so it sets the flag when it does not borrow. The PTX manual
/// does not say so, but nvcc's 128-bit division depends on it.
fn with_carry(decoder: &mut Decoder<'_, '_, '_>, integer: Integer) -> Result<Operation> {
    let (reads, writes) = (decoder.opcode.ends_with('c'), decoder.flag("cc"));
    let (result, [a, b]) = decoder.result_and_sources(Type::Integer(integer))?;
    let (is_subtraction, half) = match decoder.opcode {
        "add" | "addc" => (false, None),
        "sub" | "subc" => (true, None),
        "mad" | "madc" => (false, Some(decoder.required("lo hi")?)),
        _ => return decoder.unsupported(),
    };
    let addend = if half.is_some() { decoder.source(Type::Integer(integer))? } else { b };
    let unsigned = Integer { is_signed: false, ..integer };
    action(move |lanes| {
        for lane in each(lanes.mask) {
            let [a, b, addend] = [a, b, addend].map(|source| lanes.row(source)[lane]);
            let first = match half {
                None => a,
                Some("lo") => a.wrapping_mul(b),
                Some(_) => high_product(integer, a, b),
            };
            let carry = if reads { *lanes.carries >> lane & 1 == 1 } else { is_subtraction };
            let second = if is_subtraction { !addend } else { addend };
            let sum = unsigned.value(first) + unsigned.value(second) + i128::from(carry);
            lanes.set(result, lane, sum as u64);
            if writes {
                *lanes.carries =
                    *lanes.carries & !(1 << lane) | u32::from(sum >> integer.bits != 0) << lane;
            }
        }
        Ok(())
    })
}
