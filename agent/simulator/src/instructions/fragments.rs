//! The layout of a matrix fragment: how a matrix is distributed over the registers of a warp.
//!
//! The matrix is cut into tiles of 8 rows, ordered down and then across. Four lanes share each row
//! of a tile. Each of them holds one register of that row for a factor (A or B), and two elements
//! for an accumulator (C or D). B is held transposed.

use super::decoder::Decoder;
use super::rounding::NEAREST;
use crate::error::Result;
use crate::machine::{LANES, Lanes, Register, Source};
use crate::syntax::{Integer, Real, Type};

/// The most elements in any matrix operand.
pub const MAX_ELEMENTS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    Real(Real),
    /// `tf32`: an `f32` in which only ten bits of the fraction count.
    TensorFloat,
    Integer(Integer),
}

impl Element {
    pub fn named(name: &str) -> Option<Self> {
        match (name, Type::named(name)) {
            ("tf32", _) => Some(Self::TensorFloat),
            ("s4" | "u4", _) => Some(Self::Integer(Integer { bits: 4, is_signed: name == "s4" })),
            ("s8" | "u8" | "s32", Some(Type::Integer(integer))) => Some(Self::Integer(integer)),
            (_, Some(Type::Real(real))) => Some(Self::Real(real)),
            _ => None,
        }
    }

    pub fn bits(self) -> usize {
        match self {
            Self::Real(real) => real.bits() as usize,
            Self::TensorFloat => 32,
            Self::Integer(integer) => integer.bits as usize,
        }
    }

    fn per_register(self) -> usize {
        (32 / self.bits()).max(1)
    }

    /// Returns an element's value. A double represents every element exactly, and sums of the
    /// integer types too.
    #[inline(always)]
    pub fn value(self, bits: u64) -> f64 {
        match self {
            Self::Real(real) => real.value(bits),
            Self::TensorFloat => Real::Single.value(bits & !0x1fff),
            Self::Integer(integer) => integer.extend(bits).cast_signed() as f64,
        }
    }

    pub fn rounded(self, value: f64, saturates: bool) -> u64 {
        match self {
            Self::Real(real) => real.rounded(value, NEAREST),
            _ if saturates => value as i32 as u64,
            _ => value as i64 as u64,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub element: Element,
    pub rows: usize,
    pub columns: usize,
    /// How many elements of a tile each lane holds.
    in_tile: usize,
    /// Registers for each lane. If they hold more elements than the matrix has, the matrix repeats.
    pub registers: usize,
}

impl Layout {
    pub fn factor(element: Element, rows: usize, depth: usize) -> Self {
        Self { in_tile: element.per_register(), ..Self::sum(element, rows, depth) }
    }

    pub fn sum(element: Element, rows: usize, columns: usize) -> Self {
        let registers = rows * columns / LANES / element.per_register();
        Self { element, rows, columns, in_tile: 2, registers }
    }

    pub fn sources(self, decoder: &mut Decoder<'_, '_, '_>) -> Result<Vec<Source>> {
        let kind =
            if let Element::Real(real) = self.element { Type::Real(real) } else { Type::U32 };
        decoder.source_vector(kind, self.registers)
    }

    /// For each element in a register, yields its bit offset and a function from a lane to its
    /// row-major index in the matrix.
    #[inline(always)]
    fn places(self, register: usize) -> impl Iterator<Item = (usize, impl Fn(usize) -> usize)> {
        let (count, tiles_down) = (self.element.per_register(), self.rows / 8);
        (0..count).map(move |member| {
            let index = (register * count + member) % (self.rows * self.columns / LANES);
            let (tile, within) = (index / self.in_tile, index % self.in_tile);
            let (top, left) =
                (tile % tiles_down * 8, tile / tiles_down * 4 * self.in_tile + within);
            let place =
                move |lane| (top + lane / 4) * self.columns + left + lane % 4 * self.in_tile;
            (member * self.element.bits(), place)
        })
    }

    /// Calls `take` with each element's row-major index and bits. Higher bits belong to other
    /// elements.
    #[inline(always)]
    pub fn read(self, lanes: &Lanes<'_, '_>, sources: &[Source], mut take: impl FnMut(usize, u64)) {
        for (register, &source) in sources.iter().enumerate() {
            for (shift, place) in self.places(register) {
                for (lane, bits) in lanes.row(source).iter().enumerate() {
                    take(place(lane), bits >> shift);
                }
            }
        }
    }

    /// Fills the result registers. `give` returns the bits of the element at a row-major index.
    #[inline(always)]
    pub fn write(
        self,
        lanes: &mut Lanes<'_, '_>,
        results: &[Register],
        give: impl Fn(usize) -> u64,
    ) {
        let element_mask = u64::MAX >> (64 - self.element.bits());
        for (register, &result) in results.iter().enumerate() {
            let mut row = [0; LANES];
            for (shift, place) in self.places(register) {
                for (lane, bits) in row.iter_mut().enumerate() {
                    *bits |= (give(place(lane)) & element_mask) << shift;
                }
            }
            lanes.write(result, &row);
        }
    }
}
