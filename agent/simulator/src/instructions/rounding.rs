//! Floating-point arithmetic on raw bits, for every width and rounding mode.
//!
//! Types narrower than a double are computed in a double and then rounded. Doubles are computed in
//! software when the rounding mode is not to-nearest.

use rustc_apfloat::ieee::{Double, Quad};
use rustc_apfloat::{Float, FloatConvert, Round};

use crate::syntax::Real;

pub const NEAREST: Round = Round::NearestTiesToEven;

pub fn mode(name: &str) -> Option<Round> {
    match name {
        "rn" => Some(NEAREST),
        "rz" => Some(Round::TowardZero),
        "rm" => Some(Round::TowardNegative),
        "rp" => Some(Round::TowardPositive),
        _ => None,
    }
}

#[derive(Clone, Copy)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    MultiplyAdd,
    SquareRoot,
}

impl Real {
    #[inline(always)]
    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    #[inline(always)]
    fn fraction_bits(self) -> u32 {
        match self {
            Self::Half => 10,
            Self::BFloat => 7,
            Self::Single => 23,
            Self::Double => 52,
        }
    }

    #[inline(always)]
    pub fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction_bits())
    }

    /// Returns the canonical NaN of NVIDIA's GPUs.
    #[inline(always)]
    pub fn nan(self) -> u64 {
        self.sign() - 1
    }

    /// Converts to a double, which is exact.
    #[inline(always)]
    pub fn value(self, bits: u64) -> f64 {
        match self {
            Self::Half => {
                let magnitude = bits & 0x7fff;
                let moved = f64::from_bits((bits & 0x8000) << 48 | magnitude << 42);
                match magnitude < self.infinity() {
                    // This makes up for the difference between the exponents' biases.
                    true => moved * power_of_two(1023 - 15),
                    false => f64::from_bits(moved.to_bits() | Self::Double.infinity()),
                }
            }
            Self::BFloat => f32::from_bits((bits as u32) << 16).into(),
            Self::Single => f32::from_bits(bits as u32).into(),
            Self::Double => f64::from_bits(bits),
        }
    }

    #[inline(always)]
    pub fn rounded(self, value: f64, round: Round) -> u64 {
        match (self, round) {
            (Self::Double, _) => value.to_bits(),
            _ if value.is_nan() => self.nan(),
            (Self::Single, NEAREST) => (value as f32).to_bits().into(),
            _ => self.narrowed(value, round),
        }
    }

    /// Rounds to a narrower type. It scales the value to units of the result's last place, and
    /// rounds that to a whole number.
    #[inline(always)]
    fn narrowed(self, value: f64, round: Round) -> u64 {
        let (fraction_bits, is_negative) = (self.fraction_bits(), value.is_sign_negative());
        let bias = (self.infinity() >> fraction_bits >> 1) as i32;
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(1 - bias, bias);
        let units = value.abs() * power_of_two(fraction_bits as i32 - exponent);
        let (units, largest) = match (round, is_negative) {
            _ if round == NEAREST || value.is_infinite() => {
                (units.round_ties_even(), self.infinity())
            }
            (Round::TowardPositive, false) | (Round::TowardNegative, true) => {
                (units.ceil(), self.infinity())
            }
            _ => (units.floor(), self.infinity() - 1),
        };
        // A normal number's implicit leading one carries into the exponent field.
        let bits = (((exponent + bias - 1) as u64) << fraction_bits) + u64::from(units as u32);
        bits.min(largest) | if is_negative { self.sign() } else { 0 }
    }

    pub fn of_integer(self, value: i128, round: Round) -> u64 {
        let nearest = match i64::try_from(value) {
            Ok(value) => value as f64,
            Err(_) => value as u64 as f64,
        };
        match self {
            _ if nearest.abs() < power_of_two(53) => self.rounded(nearest, round),
            Self::Double => Double::from_i128_r(value, round).value.to_bits() as u64,
            _ => self.rounded(rounded_to_odd(nearest, (value - nearest as i128) as f64), round),
        }
    }

    #[inline(always)]
    pub fn is_subnormal(self, bits: u64) -> bool {
        (1..1 << self.fraction_bits()).contains(&(bits & (self.sign() - 1)))
    }

    /// Flushes a subnormal number to zero if `flushes` is set, as `.ftz` does.
    #[inline(always)]
    pub fn flushed(self, bits: u64, flushes: bool) -> u64 {
        if flushes && bits & self.infinity() == 0 { bits & self.sign() } else { bits }
    }

    /// Clamps a number to the range from 0 to 1, as `.sat` does.
    #[inline(always)]
    pub fn saturated(self, bits: u64) -> u64 {
        match self.value(bits) {
            1.0.. => self.rounded(1.0, NEAREST),
            value if value > 0.0 => bits,
            _ => 0,
        }
    }

    /// Operands that the operation does not have are ignored.
    pub fn calculate(self, operation: Arithmetic, [a, b, c]: [u64; 3], round: Round) -> u64 {
        if self == Self::Double {
            return in_software(operation, [a, b, c], round);
        }
        let (a, b, c) = (self.value(a), self.value(b), self.value(c));
        // A product is exact in a double. An inexact quotient or root is never so close to a narrow
        // number that it would round as if it were exact.
        let wide = match operation {
            Arithmetic::Add => sum(a, b, round),
            Arithmetic::Subtract => sum(a, -b, round),
            Arithmetic::Multiply => a * b,
            Arithmetic::Divide => a / b,
            Arithmetic::MultiplyAdd => sum(a * b, c, round),
            Arithmetic::SquareRoot => a.sqrt(),
        };
        self.rounded(wide, round)
    }
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Adds with round-to-odd, so that a second rounding gives the same result as rounding the exact
/// sum.
fn sum(a: f64, b: f64, round: Round) -> f64 {
    // Numbers that cancel give minus zero in this mode.
    let nearest = if round == Round::TowardNegative { -(-a - b) } else { a + b };
    // Knuth's two-sum finds what the addition has lost.
    let part_of_b = nearest - a;
    rounded_to_odd(nearest, (a - (nearest - part_of_b)) + (b - part_of_b))
}

/// Of the two doubles around an inexact number, returns the one whose last bit is odd. A narrower
/// type cannot represent it and has no tie there, so rounding twice does no harm.
fn rounded_to_odd(nearest: f64, error: f64) -> f64 {
    match nearest.to_bits() & 1 {
        0 if error > 0.0 => nearest.next_up(),
        0 if error < 0.0 => nearest.next_down(),
        _ => nearest,
    }
}

fn in_software(operation: Arithmetic, operands: [u64; 3], round: Round) -> u64 {
    let [a, b, c] = operands.map(|bits| Double::from_bits(bits.into()));
    let result = match operation {
        Arithmetic::Add => a.add_r(b, round),
        Arithmetic::Subtract => a.sub_r(b, round),
        Arithmetic::Multiply => a.mul_r(b, round),
        Arithmetic::Divide => a.div_r(b, round),
        Arithmetic::MultiplyAdd => a.mul_add_r(b, c, round),
        Arithmetic::SquareRoot => return square_root(f64::from_bits(operands[0]), round).to_bits(),
    };
    result.value.to_bits() as u64
}

/// Computes a square root in a directed rounding mode. The nearest root is at most one step from
/// the result, and its exact square shows on which side it lies.
fn square_root(value: f64, round: Round) -> f64 {
    let exact = |value: f64| -> Quad {
        Double::from_bits(value.to_bits().into()).convert(&mut false).value
    };
    let nearest = value.sqrt();
    let square = (exact(nearest) * exact(nearest)).value;
    match round {
        Round::TowardPositive if square < exact(value) => nearest.next_up(),
        Round::TowardZero | Round::TowardNegative if square > exact(value) => nearest.next_down(),
        _ => nearest,
    }
}
