//! Numeric literals and offsets.

use super::tokens::{self, Tokens};
use super::types::{Real, Type};
use crate::error::Result;

#[derive(Clone, Copy)]
pub enum Number {
    Integer(u64),
    /// An `f32`, stored as bits so that a NaN keeps its payload.
    Single(u32),
    Double(f64),
}

impl Number {
    pub fn bits_as(self, kind: Type) -> u64 {
        match (self, kind) {
            (Self::Integer(value), Type::Predicate) => u64::from(value != 0),
            (Self::Integer(value), Type::Real(Real::Single | Real::Double)) => {
                Self::Double(value.cast_signed() as f64).bits_as(kind)
            }
            (Self::Single(bits), Type::Real(Real::Double)) => {
                f64::from(f32::from_bits(bits)).to_bits()
            }
            (Self::Double(value), _) if kind.bits() == 32 => (value as f32).to_bits().into(),
            (Self::Integer(value), _) => value,
            (Self::Single(bits), _) => bits.into(),
            (Self::Double(value), _) => value.to_bits(),
        }
    }
}

pub fn offset(tokens: &mut Tokens<'_>) -> Result<u64> {
    if tokens.accept("+") || tokens.next == "-" { tokens.integer() } else { Ok(0) }
}

pub fn number(tokens: &mut Tokens<'_>) -> Result<Number> {
    let is_negative = tokens.accept("-");
    let word = tokens.next;
    let number = match word.as_bytes() {
        [b'0', b'f' | b'F', ..] => u32::from_str_radix(&word[2..], 16).ok().map(Number::Single),
        [b'0', b'd' | b'D', ..] => {
            u64::from_str_radix(&word[2..], 16).ok().map(f64::from_bits).map(Number::Double)
        }
        [b'0'..=b'9', ..] if word.contains('.') => word.parse().ok().map(Number::Double),
        _ => tokens::integer(word).map(Number::Integer),
    };
    let Some(number) = number else { return tokens.unexpected("a name or a number") };
    tokens.take();
    Ok(match number {
        _ if !is_negative => number,
        Number::Integer(value) => Number::Integer(value.wrapping_neg()),
        Number::Single(bits) => Number::Single(bits ^ 1 << 31),
        Number::Double(value) => Number::Double(-value),
    })
}
