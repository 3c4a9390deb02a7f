//! The lanes of a warp that execute an instruction together, and their registers.

use super::grid::Grid;
use super::operands::{Condition, Register, Source};
use super::rows::{AlignedRow, LANES, Row, each};
use super::spaces::Spaces;
use super::stacks::Stacks;

/// A sign of spin-waiting counts as this many loop iterations of a warp's turn.
const LOOPS_FOR_WAITING: u32 = 64;

/// A warp's position in its launch.
pub struct Position<'a> {
    pub grid: &'a Grid<'a>,
    pub core: u32,
    pub block: [u32; 3],
    pub warp: u32,
    /// For each axis, each lane's index in the block.
    pub threads: [Row; 3],
}

pub struct Lanes<'a, 'grid> {
    /// The active lanes, which execute the instruction.
    pub mask: u32,
    /// The lanes of the warp that have not exited.
    pub alive: u32,
    /// The running function's registers.
    pub registers: &'a mut [AlignedRow],
    pub constants: &'a [AlignedRow],
    /// Each lane's carry flag.
    pub carries: &'a mut u32,
    /// The value that each lane offered in its latest collective.
    pub offers: &'a mut Row,
    /// How many loop iterations and calls the warp has made in this turn.
    pub loops: &'a mut u32,
    pub position: &'a Position<'grid>,
    pub spaces: &'a mut Spaces<'grid>,
    pub stacks: &'a Stacks,
    /// The end of the running function's frame.
    pub stack_top: u32,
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

    /// Writes a register in the active lanes. The others keep their values, which may belong to
    /// another function's registers.
    #[inline(always)]
    pub fn write(&mut self, register: Register, values: &Row) {
        let row = &mut self.registers[register.0 as usize].0;
        match self.mask {
            u32::MAX => *row = *values,
            mask => each(mask).for_each(|lane| row[lane] = values[lane]),
        }
    }

    /// Writes a register in all lanes. Call it only when all of them are active.
    #[inline(always)]
    pub fn write_all(&mut self, register: Register, values: Row) {
        self.registers[register.0 as usize].0 = values;
    }

    /// Applies `function` to each active lane's operands, one lane at a time.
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

    /// Applies `function` to the operands of all lanes. Inactive ones are included, because a loop
    /// without a condition vectorises best.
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

    /// Returns the mask of all lanes for which a condition is true.
    #[inline(always)]
    pub fn mask_where(&self, condition: Condition) -> u32 {
        let mut bits = 0;
        for (lane, &value) in self.row(condition.predicate).iter().enumerate() {
            bits |= (value & 1) << lane;
        }
        if condition.is_negated { !bits as u32 } else { bits as u32 }
    }

    /// Shortens the warp's turn, because these lanes seem to be spinning until other threads act.
    pub fn note_waiting(&mut self) {
        *self.loops = self.loops.saturating_add(LOOPS_FOR_WAITING);
    }
}
