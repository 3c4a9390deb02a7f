//! PTX's types and state spaces.

/// An integer type. A register's bits above the type's width are ignored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Integer {
    pub bits: u32,
    pub is_signed: bool,
}

impl Integer {
    /// Fills the bits above the width with zeros, or with the sign.
    #[inline(always)]
    pub fn extend(self, value: u64) -> u64 {
        // Without shifts by a variable, a loop over lanes can be vectorised.
        let sign = u64::from(self.is_signed) << (self.bits - 1);
        (value & u64::MAX >> (64 - self.bits) ^ sign).wrapping_sub(sign)
    }

    #[inline(always)]
    pub fn value(self, register: u64) -> i128 {
        let extended = self.extend(register);
        if self.is_signed { extended.cast_signed().into() } else { extended.into() }
    }

    /// Returns a key that sorts as the value does, and is cheaper to compare.
    #[inline(always)]
    pub fn rank(self, register: u64) -> u64 {
        register << (64 - self.bits) ^ u64::from(self.is_signed) << 63
    }

    /// Clamps a value to the type's range.
    pub fn saturate(self, value: i128) -> u64 {
        let magnitude = 1 << (self.bits - u32::from(self.is_signed));
        value.clamp(if self.is_signed { -magnitude } else { 0 }, magnitude - 1) as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Real {
    Half,
    BFloat,
    Single,
    Double,
}

impl Real {
    #[inline(always)]
    pub fn bits(self) -> u32 {
        match self {
            Self::Half | Self::BFloat => 16,
            Self::Single => 32,
            Self::Double => 64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Predicate,
    /// The untyped `.bN` types count as unsigned.
    Integer(Integer),
    Real(Real),
    /// Two 16-bit numbers packed in one register.
    Pair(Real),
}

impl Type {
    pub const U32: Self = Self::Integer(Integer { bits: 32, is_signed: false });
    pub const U64: Self = Self::Integer(Integer { bits: 64, is_signed: false });

    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "pred" => Self::Predicate,
            "f16" => Self::Real(Real::Half),
            "bf16" => Self::Real(Real::BFloat),
            "f32" => Self::Real(Real::Single),
            "f64" => Self::Real(Real::Double),
            "f16x2" => Self::Pair(Real::Half),
            "bf16x2" => Self::Pair(Real::BFloat),
            _ => {
                let bits = name.strip_prefix(['b', 'u', 's'])?.parse().ok();
                let bits = bits.filter(|bits| [8, 16, 32, 64].contains(bits))?;
                Self::Integer(Integer { bits, is_signed: name.starts_with('s') })
            }
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Predicate => 1,
            Self::Integer(integer) => integer.bits,
            Self::Real(real) => real.bits(),
            Self::Pair(_) => 32,
        }
    }

    pub fn bytes(self) -> u64 {
        self.bits().div_ceil(8).into()
    }

    /// Returns the integer type that says how this type is extended in a wider register.
    pub fn as_integer(self) -> Integer {
        match self {
            Self::Integer(integer) => integer,
            _ => Integer { bits: self.bits(), is_signed: false },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Space {
    /// The address's window determines its state space.
    Generic,
    Register,
    Global,
    Constant,
    Shared,
    Local,
    Parameter,
}

impl Space {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "reg" => Self::Register,
            "global" => Self::Global,
            "const" => Self::Constant,
            "shared" | "shared::cta" => Self::Shared,
            "local" => Self::Local,
            "param" | "param::entry" | "param::func" => Self::Parameter,
            _ => return None,
        })
    }
}
