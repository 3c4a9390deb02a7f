//! Floating-point arithmetic.
//!
//! The `.approx` instructions are computed to full precision, which is within their error bounds.

use super::decoder::Decoder;
use super::operation::{Operation, all_lanes, each_lane};
use super::rounding;
use super::rounding::{Arithmetic, NEAREST};
use crate::error::Result;
use crate::machine::{Register, Source};
use crate::syntax::{Real, Type};

/// The operands of an instruction, and the modifiers that apply before and after its operation.
#[derive(Clone, Copy)]
struct Form {
    result: Register,
    /// Unused entries repeat the first operand.
    operands: [Source; 3],
    real: Real,
    is_pair: bool,
    flushes: bool,
    saturates: bool,
    /// For `.relu`.
    drops_negatives: bool,
}

pub fn decode(decoder: &mut Decoder<'_, '_, '_>) -> Result<Operation> {
    let mut form = Form::decode(decoder)?;
    let real = form.real;
    let operation = match decoder.opcode {
        "abs" => return form.apply(move |[a, ..]| a & !real.sign()),
        "neg" => return form.apply(move |[a, ..]| a ^ real.sign()),
        "copysign" => return form.apply(move |[a, b, _]| a & real.sign() | b & !real.sign()),
        "min" | "max" => {
            let (is_max, keeps_nan) = (decoder.opcode == "max", decoder.flag("NaN"));
            return form.apply(move |[a, b, _]| extreme(real, [a, b], is_max, keeps_nan));
        }
        "add" => Arithmetic::Add,
        "sub" => Arithmetic::Subtract,
        "mul" => Arithmetic::Multiply,
        "mad" | "fma" => Arithmetic::MultiplyAdd,
        "div" => Arithmetic::Divide,
        "rcp" => {
            form.operands[0] = decoder.constant(real.rounded(1.0, NEAREST))?;
            Arithmetic::Divide
        }
        "sqrt" => Arithmetic::SquareRoot,
        _ => return approximation(decoder, form),
    };
    if matches!(operation, Arithmetic::Divide | Arithmetic::SquareRoot) {
        decoder.one_of("approx full");
    }
    let round = decoder.modifier(rounding::mode).unwrap_or(NEAREST);

    let Form { result, operands, flushes, saturates, drops_negatives, .. } = form;
    macro_rules! natively {
        ($read:expr, $write:expr) => {
            match operation {
                Arithmetic::Add => {
                    all_lanes(result, operands, |[a, b, _]| $write($read(a) + $read(b)))
                }
                Arithmetic::Subtract => {
                    all_lanes(result, operands, |[a, b, _]| $write($read(a) - $read(b)))
                }
                Arithmetic::Multiply => {
                    all_lanes(result, operands, |[a, b, _]| $write($read(a) * $read(b)))
                }
                Arithmetic::Divide => {
                    all_lanes(result, operands, |[a, b, _]| $write($read(a) / $read(b)))
                }
                Arithmetic::SquareRoot => {
                    all_lanes(result, operands, |[a, ..]| $write($read(a).sqrt()))
                }
                Arithmetic::MultiplyAdd => all_lanes(result, operands, |[a, b, c]| {
                    $write($read(a).mul_add($read(b), $read(c)))
                }),
            }
        };
    }
    match (real, flushes) {
        _ if round != NEAREST || saturates || drops_negatives => {}
        (Real::Single, false) => return natively!(single::<false>, single_bits::<false>),
        (Real::Single, true) => return natively!(single::<true>, single_bits::<true>),
        (Real::Double, false) => return natively!(f64::from_bits, f64::to_bits),
        _ => {}
    }
    form.apply(move |given| real.calculate(operation, given, round))
}

fn approximation(decoder: &mut Decoder<'_, '_, '_>, form: Form) -> Result<Operation> {
    decoder.required("approx")?;
    let function: fn(f64) -> f64 = match decoder.opcode {
        "sin" => f64::sin,
        "cos" => f64::cos,
        "lg2" => f64::log2,
        "ex2" => f64::exp2,
        "tanh" => f64::tanh,
        _ => |a| a.sqrt().recip(),
    };
    form.apply(move |[a, ..]| form.real.rounded(function(form.real.value(a)), NEAREST))
}

#[inline(always)]
pub fn single<const FLUSHES: bool>(bits: u64) -> f32 {
    f32::from_bits(Real::Single.flushed(bits, FLUSHES) as u32)
}

#[inline(always)]
pub fn single_bits<const FLUSHES: bool>(value: f32) -> u64 {
    let bits = if value.is_nan() { Real::Single.nan() as u32 } else { value.to_bits() };
    Real::Single.flushed(bits.into(), FLUSHES)
}

/// Computes `min` or `max`. A number wins over a NaN unless `keeps_nan`, and -0 is less than +0.
fn extreme(real: Real, [a, b]: [u64; 2], is_max: bool, keeps_nan: bool) -> u64 {
    match (real.value(a), real.value(b)) {
        (x, y) if x.is_nan() && y.is_nan() || keeps_nan && (x.is_nan() || y.is_nan()) => real.nan(),
        (x, y) if y.is_nan() || !x.is_nan() && x.total_cmp(&y).is_gt() == is_max => a,
        _ => b,
    }
}

impl Form {
    fn decode(decoder: &mut Decoder<'_, '_, '_>) -> Result<Self> {
        let kind = decoder.kind()?;
        let (Type::Real(real) | Type::Pair(real)) = kind else { return decoder.unsupported() };
        let [flushes, saturates, drops_negatives] =
            ["ftz", "sat", "relu"].map(|name| decoder.flag(name));
        let count = match decoder.opcode {
            "mad" | "fma" => 3,
            "add" | "sub" | "mul" | "div" | "min" | "max" | "copysign" => 2,
            _ => 1,
        };
        let (result, mut operands) = (decoder.result()?, [decoder.source(kind)?; 3]);
        for operand in &mut operands[1..count] {
            *operand = decoder.source(kind)?;
        }
        let is_pair = kind == Type::Pair(real);
        Ok(Self { result, operands, real, is_pair, flushes, saturates, drops_negatives })
    }

    fn apply(
        self,
        function: impl Fn([u64; 3]) -> u64 + Send + Sync + 'static,
    ) -> Result<Operation> {
        let Self { real, flushes, .. } = self;
        let around = move |operands: [u64; 3]| match real
            .flushed(function(operands.map(|bits| real.flushed(bits, flushes))), flushes)
        {
            bits if self.saturates => real.saturated(bits),
            bits if self.drops_negatives && real.value(bits) <= 0.0 => 0,
            bits => bits,
        };
        each_lane(self.result, self.operands, move |given| match self.is_pair {
            true => around(given) & 0xffff | around(given.map(|bits| bits >> 16)) << 16,
            false => around(given),
        })
    }
}
