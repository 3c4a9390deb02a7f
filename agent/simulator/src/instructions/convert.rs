//! Conversions between types: `cvt`.

use super::decoder::Decoder;
use super::operation::{Operation, all_lanes, each_lane};
use super::real::{single, single_bits};
use super::rounding;
use super::rounding::NEAREST;
use crate::error::Result;
use crate::syntax::{Integer, Real, Type};

pub fn decode(decoder: &mut Decoder<'_, '_, '_>) -> Result<Operation> {
    if decoder.flag("tf32") {
        return to_tensor_float(decoder);
    }
    if decoder.flag("pack") {
        return pack(decoder);
    }
    let (to, from) = (decoder.kind()?, decoder.kind()?);
    let [flushes, saturates] = ["ftz", "sat"].map(|name| decoder.flag(name));
    let (result, [source]) = decoder.result_and_sources(from)?;
    // `.ftz` applies only to single precision.
    let flushed = move |real: Real, bits| real.flushed(bits, flushes && real == Real::Single);

    match (to, from) {
        (Type::Integer(to), Type::Integer(from)) if saturates => {
            each_lane(result, [source], move |[a]| to.saturate(from.value(a)))
        }
        (Type::Integer(to), Type::Integer(from)) if !to.is_signed && !from.is_signed => {
            let kept = to.extend(from.extend(u64::MAX));
            all_lanes(result, [source], move |[a]| a & kept)
        }
        (Type::Integer(to), Type::Integer(from)) => {
            all_lanes(result, [source], move |[a]| to.extend(from.extend(a)))
        }
        (Type::Integer(to), Type::Real(from)) => {
            let Some(round) = decoder.modifier(to_whole) else { return decoder.unsupported() };
            each_lane(result, [source], move |[a]| {
                integer_of(to, from, round(from.value(flushed(from, a))))
            })
        }
        (Type::Real(to), Type::Integer(from)) => {
            let exact = move |a| from.extend(a).cast_signed() as f64;
            match (to, decoder.modifier(rounding::mode)) {
                (_, None) => decoder.unsupported(),
                (_, Some(round)) if saturates => each_lane(result, [source], move |[a]| {
                    to.saturated(to.of_integer(from.value(a), round))
                }),
                (Real::Single, Some(NEAREST)) if from.bits <= 32 => {
                    all_lanes(result, [source], move |[a]| (exact(a) as f32).to_bits().into())
                }
                (Real::Double, _) if from.bits <= 32 => {
                    all_lanes(result, [source], move |[a]| exact(a).to_bits())
                }
                (_, Some(round)) => {
                    each_lane(result, [source], move |[a]| to.of_integer(from.value(a), round))
                }
            }
        }
        (Type::Real(real) | Type::Pair(real), Type::Real(from)) => {
            let whole = decoder.modifier(to_whole);
            let round = decoder.modifier(rounding::mode).unwrap_or(NEAREST);
            let [drops_negatives, stays_finite] = ["relu", "satfinite"].map(|it| decoder.flag(it));
            let is_special = flushes || saturates || drops_negatives || stays_finite;
            let convert = move |a| {
                let value = from.value(flushed(from, a));
                match flushed(real, real.rounded(whole.map_or(value, |it| it(value)), round)) {
                    bits if saturates => real.saturated(bits),
                    bits if drops_negatives && real.value(bits) <= 0.0 => 0,
                    bits if stays_finite && bits & !real.sign() == real.infinity() => bits - 1,
                    bits => bits,
                }
            };
            match (real, from) {
                _ if to == Type::Pair(real) => {
                    let sources = [source, decoder.source(Type::Real(from))?];
                    each_lane(result, sources, move |[high, low]| {
                        convert(high) << 16 | convert(low)
                    })
                }
                (Real::Double, Real::Single) if !is_special && whole.is_none() => {
                    all_lanes(result, [source], |[a]| f64::from(single::<false>(a)).to_bits())
                }
                (Real::Single, Real::Double)
                    if !is_special && whole.is_none() && round == NEAREST =>
                {
                    all_lanes(
                        result,
                        [source],
                        |[a]| single_bits::<false>(f64::from_bits(a) as f32),
                    )
                }
                _ => each_lane(result, [source], move |[a]| convert(a)),
            }
        }
        _ => decoder.unsupported(),
    }
}

fn to_whole(modifier: &str) -> Option<fn(f64) -> f64> {
    match modifier {
        "rni" => Some(f64::round_ties_even),
        "rzi" => Some(f64::trunc),
        "rmi" => Some(f64::floor),
        "rpi" => Some(f64::ceil),
        _ => None,
    }
}

/// Converts a whole number to an integer. A NaN becomes zero or, if either type has 64 bits, the
/// integer with only its top bit set.
fn integer_of(to: Integer, from: Real, whole: f64) -> u64 {
    match whole.is_nan() && (from == Real::Double || to.bits == 64) {
        true => to.extend(1 << (to.bits - 1)),
        false if to.is_signed => to.saturate((whole as i64).into()),
        false => to.saturate((whole as u64).into()),
    }
}

/// Decodes `cvt.tf32`, which keeps ten bits of the fraction and rounds ties away from zero.
fn to_tensor_float(decoder: &mut Decoder<'_, '_, '_>) -> Result<Operation> {
    decoder.required("rna")?;
    decoder.required("f32")?;
    decoder.scalar(Type::Real(Real::Single), |[a]| match f32::from_bits(a as u32) {
        value if value.is_nan() => Real::Single.nan() & !0x1fff,
        _ => a.wrapping_add(0x1000) & !0x1fff,
    })
}

/// Decodes `cvt.pack`, which saturates two integers and shifts them into a third from the right.
fn pack(decoder: &mut Decoder<'_, '_, '_>) -> Result<Operation> {
    decoder.required("sat")?;
    let (to, from) = (decoder.integer_kind()?, decoder.integer_kind()?);
    let (result, [a, b]) = decoder.result_and_sources(Type::U32)?;
    let rest = match to.bits {
        8 => decoder.required("b32").and_then(|_| decoder.source(Type::U32))?,
        16 => decoder.constant(0)?,
        _ => return decoder.unsupported(),
    };
    let part = move |a| to.saturate(from.value(a)) & ((1 << to.bits) - 1);
    each_lane(result, [a, b, rest], move |[a, b, rest]| {
        (rest << to.bits | part(a)) << to.bits | part(b)
    })
}
