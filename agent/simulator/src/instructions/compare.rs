//! Comparisons and selections.

use super::decoder::Decoder;
use super::operation::{Operation, all_lanes, each_lane, infallible};
use super::real::single;
use super::rounding::NEAREST;
use crate::error::Result;
use crate::machine::{Condition, Lanes, Register, Row, Source};
use crate::syntax::{Real, Type};

/// A comparison is encoded as the set of these outcomes for which it is true.
const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const UNORDERED: u64 = 8;

pub fn outcomes(name: &str) -> Option<u64> {
    Some(match name {
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        "lt" | "lo" => LESS,
        "le" | "ls" => LESS | EQUAL,
        "gt" | "hi" => GREATER,
        "ge" | "hs" => GREATER | EQUAL,
        "equ" | "neu" | "ltu" | "leu" | "gtu" | "geu" => outcomes(&name[..2])? | UNORDERED,
        "num" => LESS | EQUAL | GREATER,
        "nan" => UNORDERED,
        _ => return None,
    })
}

#[inline(always)]
pub fn holds<T: PartialOrd>(a: T, b: T, outcomes: u64) -> bool {
    let (is_less, is_equal, is_greater) = (a < b, a == b, a > b);
    let outcome = (u64::from(is_less) * LESS)
        | (u64::from(is_equal) * EQUAL)
        | (u64::from(is_greater) * GREATER)
        | (u64::from(!(is_less | is_equal | is_greater)) * UNORDERED);
    outcome & outcomes != 0
}

pub fn decode(decoder: &mut Decoder<'_, '_, '_>) -> Result<Operation> {
    let kind = decoder.kind()?;
    match decoder.opcode {
        "setp" => {
            let (first, second) = decoder.result_and_predicate()?;
            let comparison = Comparison::decode(decoder, kind)?;
            if second.is_none()
                && let Some(operation) = comparison.vectorised(first)
            {
                return operation;
            }
            infallible(move |lanes| {
                let other = second.map(|second| (second, comparison.row(lanes, true)));
                lanes.write(first, &comparison.row(lanes, false));
                if let Some((second, row)) = other {
                    lanes.write(second, &row);
                }
            })
        }
        "set" => {
            let (result, compared) = (decoder.result()?, decoder.kind()?);
            let comparison = Comparison::decode(decoder, compared)?;
            let truth = match kind {
                Type::Real(real) | Type::Pair(real) => real.rounded(1.0, NEAREST),
                _ => u64::MAX,
            };
            infallible(move |lanes| {
                let mut row = comparison.row(lanes, false).map(|holds| holds * truth);
                if let Type::Pair(_) = compared {
                    let high = comparison.row(lanes, true);
                    row =
                        std::array::from_fn(|lane| row[lane] & 0xffff | (high[lane] * truth) << 16);
                }
                lanes.write(result, &row);
            })
        }
        "selp" => {
            let ((result, [a, b]), Condition { predicate, is_negated }) =
                (decoder.result_and_sources(kind)?, decoder.condition()?);
            all_lanes(
                result,
                [a, b, predicate],
                move |[a, b, p]| if (p & 1 == 1) != is_negated { a } else { b },
            )
        }
        "slct" => {
            let ((result, [a, b]), chooser, flushes) =
                (decoder.result_and_sources(kind)?, decoder.kind()?, decoder.flag("ftz"));
            let is_positive = move |c| match chooser {
                Type::Real(real) => real.value(real.flushed(c, flushes)) >= 0.0,
                _ => c as i32 >= 0,
            };
            each_lane(
                result,
                [a, b, decoder.source(chooser)?],
                move |[a, b, c]| if is_positive(c) { a } else { b },
            )
        }
        _ => {
            let Type::Real(real) = kind else { return decoder.unsupported() };
            let property =
                decoder.required("finite infinite number notanumber normal subnormal")?;
            decoder.scalar(kind, move |[a]| has_property(real, a, property).into())
        }
    }
}

/// Computes `testp`, for which zero counts as normal.
fn has_property(real: Real, bits: u64, property: &str) -> bool {
    let value = real.value(bits);
    match property {
        "finite" => value.is_finite(),
        "infinite" => value.is_infinite(),
        "number" => !value.is_nan(),
        "notanumber" => value.is_nan(),
        "normal" => value.is_finite() && !real.is_subnormal(bits),
        _ => real.is_subnormal(bits),
    }
}

struct Comparison {
    kind: Type,
    outcomes: u64,
    flushes: bool,
    operands: [Source; 2],
    /// An optional `and`, `or` or `xor` with a third operand.
    combination: Option<(&'static str, Condition)>,
}

impl Comparison {
    fn decode(decoder: &mut Decoder<'_, '_, '_>, kind: Type) -> Result<Self> {
        let Some(outcomes) = decoder.modifier(outcomes) else { return decoder.unsupported() };
        let (flushes, operands) =
            (decoder.flag("ftz"), [decoder.source(kind)?, decoder.source(kind)?]);
        let combination =
            decoder.one_of("and or xor").map(|name| decoder.condition().map(|third| (name, third)));
        Ok(Self { kind, outcomes, flushes, operands, combination: combination.transpose()? })
    }

    /// Returns a vectorised operation if the comparison has one of the common, simple forms.
    fn vectorised(&self, result: Register) -> Option<Result<Operation>> {
        let &Self { outcomes, operands, flushes, .. } = self;
        Some(match self.kind {
            _ if self.combination.is_some() => return None,
            Type::Integer(integer) => all_lanes(result, operands, move |[a, b]| {
                holds(integer.rank(a), integer.rank(b), outcomes).into()
            }),
            Type::Real(Real::Single) => all_lanes(result, operands, move |[a, b]| {
                let value = |bits| single::<false>(Real::Single.flushed(bits, flushes));
                holds(value(a), value(b), outcomes).into()
            }),
            Type::Real(Real::Double) if !flushes => all_lanes(result, operands, move |[a, b]| {
                holds(f64::from_bits(a), f64::from_bits(b), outcomes).into()
            }),
            _ => return None,
        })
    }

    /// Returns 1 for each lane where the comparison is true. The second result compares the upper
    /// halves of a packed pair. For any other type it is the negation of the first.
    fn row(&self, lanes: &Lanes<'_, '_>, is_second: bool) -> Row {
        let (shift, outcomes) = match self.kind {
            Type::Pair(_) if is_second => (16, self.outcomes),
            _ => (0, if is_second { !self.outcomes } else { self.outcomes }),
        };

        let row = match self.kind {
            Type::Real(real) | Type::Pair(real) => {
                let value = |bits: u64| real.value(real.flushed(bits >> shift, self.flushes));
                lanes.map(self.operands, |[a, b]| holds(value(a), value(b), outcomes).into())
            }
            kind => {
                let rank = |bits| kind.as_integer().rank(bits);
                lanes.map(self.operands, |[a, b]| holds(rank(a), rank(b), outcomes).into())
            }
        };
        let Some((name, third)) = self.combination else { return row };
        let third = lanes.mask_where(third);
        std::array::from_fn(|lane| match (name, u64::from(third >> lane & 1)) {
            ("and", third) => row[lane] & third,
            ("or", third) => row[lane] | third,
            (_, third) => row[lane] ^ third,
        })
    }
}
