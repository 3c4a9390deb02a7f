//! How a matrix is spread over the registers of a warp's lanes.
//!
//! It is cut into tiles of 8 rows, which go down first and then across. Four lanes share each row of
//! a tile. In a factor each of them has one register of it, and in a sum two elements. The factor B
//! is held as its transpose.

use super::rounding::NEAREST;
use super::{Decoder, Register, Source};
use crate::error::Result;
use crate::machine::{LANES, Lanes};
use crate::syntax::{Integer, Real, Type};

/// Of any matrix that an instruction takes.
pub const MAX_ELEMENTS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    Real(Real),
    /// A single of which only ten bits of the fraction count.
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

    /// A double holds each element exactly, and the sums of integers too.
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
    /// The elements of a tile that each lane has.
    in_tile: usize,
    /// If they hold more than the matrix, it is repeated.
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

    /// For each element of a register: its shift there, and for each lane its place in the matrix.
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

    /// Gives `take` the place of each element, row by row, and its bits, with others above them.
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

    /// `give` has the bits of the element at each place.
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
