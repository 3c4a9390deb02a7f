//! Logic, shifts and bit fields.

use super::decoder::Decoder;
use super::operation::Operation;
use crate::error::Result;
use crate::syntax::Integer;

const WORD: u64 = 0xffff_ffff;

pub fn decode(decoder: &mut Decoder<'_, '_, '_>) -> Result<Operation> {
    let kind = decoder.kind()?;
    let integer = kind.as_integer();
    let (bits, unsigned) = (u64::from(integer.bits), Integer { is_signed: false, ..integer });
    match decoder.opcode {
        "and" => decoder.simd(kind, move |[a, b]| a & b),
        "or" => decoder.simd(kind, move |[a, b]| a | b),
        "xor" => decoder.simd(kind, move |[a, b]| a ^ b),
        "not" => decoder.simd(kind, move |[a]| !a),
        "cnot" => decoder.scalar(kind, move |[a]| u64::from(unsigned.extend(a) == 0)),
        "lop3" => decoder.scalar(kind, move |[a, b, c, table]| look_up(table, [a, b, c])),
        "shl" => decoder.simd(kind, move |[a, b]| if b & WORD < 64 { a << (b & 63) } else { 0 }),
        "shr" if integer.is_signed => decoder.simd(kind, move |[a, b]| {
            (integer.extend(a).cast_signed() >> (b & WORD).min(63)).cast_unsigned()
        }),
        "shr" => decoder.simd(
            kind,
            move |[a, b]| if b & WORD < 64 { integer.extend(a) >> (b & 63) } else { 0 },
        ),
        "shf" => {
            let (is_left, amount) = (decoder.required("l r")? == "l", amount(decoder)?);
            decoder.scalar(kind, move |[low, high, n]| match (high << 32 | low & WORD, is_left) {
                (both, true) => both << amount(n) >> 32,
                (both, false) => both >> amount(n),
            })
        }
        "popc" => decoder.scalar(kind, move |[a]| unsigned.extend(a).count_ones().into()),
        "clz" => decoder
            .scalar(kind, move |[a]| u64::from(unsigned.extend(a).leading_zeros()) + bits - 64),
        "brev" => decoder.scalar(kind, move |[a]| a.reverse_bits() >> (64 - bits)),
        "bfind" => {
            let gives_shift = decoder.flag("shiftamt");
            decoder.scalar(kind, move |[a]| {
                match integer.value(a).max(!integer.value(a)).checked_ilog2().map(u64::from) {
                    None => WORD,
                    Some(position) if gives_shift => bits - 1 - position,
                    Some(position) => position,
                }
            })
        }
        "fns" => decoder.scalar(kind, move |[mask, base, offset]| {
            find_set_bit(mask, base & WORD, offset as i32)
        }),
        "bfe" => decoder.scalar(kind, move |[a, position, length]| {
            match (position & 0xff, length & 0xff) {
                (_, 0) => 0,
                // The value is extended first, so a field that reaches past its top gets the right
                // fill.
                (position, length) => Integer { bits: length.min(64) as u32, ..integer }
                    .extend((integer.value(a) >> position.min(64)) as u64),
            }
        }),
        "bfi" => decoder.scalar(kind, move |[field, base, position, length]| {
            let mask = ones(length & 0xff).unbounded_shl(position as u32 & 0xff);
            base & !mask | field.unbounded_shl(position as u32 & 0xff) & mask
        }),
        "bmsk" => {
            let amount = amount(decoder)?;
            decoder.scalar(kind, move |[position, length]| ones(amount(length)) << amount(position))
        }
        "szext" => {
            let amount = amount(decoder)?;
            decoder.scalar(kind, move |[a, length]| match amount(length) as u32 {
                0 => 0,
                bits => Integer { bits, ..integer }.extend(a),
            })
        }
        _ => {
            let mode = decoder.one_of("f4e b4e rc8 ecl ecr rc16");
            decoder.scalar(kind, move |[low, high, selector]| {
                permute(high << 32 | low & WORD, selector, mode)
            })
        }
    }
}

fn ones(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count as u32)
}

/// Decodes `.clamp` or `.wrap`, and returns the function that reduces a bit count to at most 32.
fn amount(decoder: &mut Decoder<'_, '_, '_>) -> Result<impl Fn(u64) -> u64 + Copy + use<>> {
    let wraps = decoder.required("clamp wrap")? == "wrap";
    Ok(move |count: u64| if wraps { count % 32 } else { (count & WORD).min(32) })
}

/// Computes `lop3`, whose truth table has one bit for each combination of the three inputs.
fn look_up(table: u64, [a, b, c]: [u64; 3]) -> u64 {
    let chosen = |value: u64, is_set: u64| if is_set == 0 { !value } else { value };
    let combinations = (0..8).filter(|entry| table >> entry & 1 == 1);
    combinations.fold(0, |all, entry| {
        all | chosen(a, entry & 4) & chosen(b, entry & 2) & chosen(c, entry & 1)
    })
}

/// Computes `fns`: the position of the `offset`th set bit from `base`, upwards or downwards.
fn find_set_bit(mask: u64, base: u64, offset: i32) -> u64 {
    let (is_set, skipped) =
        (|position: &u64| mask >> position & 1 == 1, offset.unsigned_abs().max(1) as usize - 1);
    let found = match offset {
        _ if base > 31 => None,
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(WORD)
}

/// Computes `prmt`, which picks four of eight bytes.
fn permute(bytes: u64, selector: u64, mode: Option<&str>) -> u64 {
    let pick = |place: u64| {
        let shift = selector & 3;
        let choice = match mode {
            None => selector >> (4 * place) & 15,
            Some("f4e") => shift + place,
            Some("b4e") => shift.wrapping_sub(place) & 7,
            Some("rc8") => shift,
            Some("ecl") => shift.max(place),
            Some("ecr") => shift.min(place),
            Some(_) => 2 * (shift & 1) + (place & 1),
        };
        let byte = bytes >> (8 * (choice & 7)) & 0xff;
        let spreads_sign = choice > 7;
        (if spreads_sign { (byte >> 7) * 0xff } else { byte }) << (8 * place)
    };
    (0..4).map(pick).sum()
}
