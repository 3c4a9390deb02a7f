//! The lanes of a warp that carry out an instruction together, and their registers.

use super::Grid;
use super::spaces::Spaces;
use super::stacks::Stacks;
use crate::instructions::{Condition, Register, Source};

pub const LANES: usize = 32;

/// One register of each lane.
pub type Row = [u64; LANES];

/// A row that starts on a cache line, so that no vector of it straddles two.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct AlignedRow(pub Row);

/// What a sign of waiting counts for, among the loops of a warp's turn.
const LOOPS_FOR_WAITING: u32 = 64;

/// The lanes of a mask.
#[inline(always)]
pub fn each(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Where a warp stands in its launch.
pub struct Position<'a> {
    pub grid: &'a Grid<'a>,
    pub core: u32,
    pub block: [u32; 3],
    pub warp: u32,
    /// For each axis, each lane's index in the block.
    pub threads: [Row; 3],
}

pub struct Lanes<'a, 'grid> {
    /// Those that take part.
    pub mask: u32,
    /// Those of the warp that have not exited.
    pub alive: u32,
    /// From the first of the running function.
    pub(super) registers: &'a mut [AlignedRow],
    pub(super) constants: &'a [AlignedRow],
    /// Each lane's carry flag.
    pub carries: &'a mut u32,
    /// What each lane brought to its latest exchange.
    pub offers: &'a mut Row,
    /// How often the warp has gone round in this turn.
    pub(super) loops: &'a mut u32,
    pub position: &'a Position<'grid>,
    pub(super) spaces: &'a mut Spaces<'grid>,
    pub(super) stacks: &'a Stacks,
    /// The end of the running function's frame.
    pub(super) stack_top: u32,
}

impl Lanes<'_, '_> {
    pub fn first(&self) -> usize {
        self.mask.trailing_zeros() as usize % LANES
    }

    #[inline(always)]
    pub fn row(&self, source: Source) -> &Row {
        match source {
            Source::Register(register) => &self.registers[register.0 as usize].0,
            Source::Constant(number) => &self.constants[number as usize].0,
        }
    }

    #[inline(always)]
    pub fn set(&mut self, register: Register, lane: usize, value: u64) {
        self.registers[register.0 as usize].0[lane] = value;
    }

    /// The other lanes keep their values, which may be those of another function's registers.
    #[inline(always)]
    pub fn write(&mut self, register: Register, values: &Row) {
        let row = &mut self.registers[register.0 as usize].0;
        match self.mask {
            u32::MAX => *row = *values,
            mask => each(mask).for_each(|lane| row[lane] = values[lane]),
        }
    }

    /// For a warp that is known to be whole.
    #[inline(always)]
    pub fn write_all(&mut self, register: Register, values: Row) {
        self.registers[register.0 as usize].0 = values;
    }

    /// Gives each lane a function of its own operands, one lane after another.
    #[inline(never)]
    pub fn compute<const N: usize>(
        &mut self,
        result: Register,
        sources: [Source; N],
        function: &impl Fn([u64; N]) -> u64,
    ) {
        for lane in each(self.mask) {
            let mut operands = [0; N];
            for (operand, &source) in operands.iter_mut().zip(&sources) {
                *operand = self.row(source)[lane];
            }
            self.set(result, lane, function(operands));
        }
    }

    /// The function gets the operands of idle lanes too, since a plain loop is the fastest.
    #[inline(always)]
    pub fn map<const N: usize>(
        &self,
        sources: [Source; N],
        function: impl Fn([u64; N]) -> u64,
    ) -> Row {
        let (mut rows, mut values) = ([&[0; LANES]; N], [0; LANES]);
        for (row, source) in rows.iter_mut().zip(sources) {
            *row = self.row(source);
        }
        for (lane, value) in values.iter_mut().enumerate() {
            *value = function(std::array::from_fn(|operand| rows[operand][lane]));
        }
        values
    }

    /// The mask of all lanes for which a condition holds.
    #[inline(always)]
    pub fn holding(&self, condition: Condition) -> u32 {
        let mut bits = 0;
        for (lane, &value) in self.row(condition.predicate).iter().enumerate() {
            bits |= (value & 1) << lane;
        }
        if condition.is_negated { !bits as u32 } else { bits as u32 }
    }

    /// Ends the turn sooner, because these lanes seem to spin until other threads act.
    pub fn note_waiting(&mut self) {
        *self.loops = self.loops.saturating_add(LOOPS_FOR_WAITING);
    }
}
