//! The stacks of a warp's threads, which hold local variables and the parameters of calls.

use std::ops::Range;

use super::rows::LANES;
use crate::MAX_STACK_BYTES;
use crate::memory::{Bytes, POISON};

/// Local addresses start here, so that a null pointer is never a valid one.
pub const STACK_START: u32 = 1 << 16;

/// The stacks of all lanes are consecutive in one buffer, and grow together.
#[derive(Default)]
pub struct Stacks {
    pub bytes: Bytes,
    /// The size of each lane's stack.
    pub length: usize,
}

impl Stacks {
    /// Grows the stacks to reach the local address `top`. Returns whether that succeeded.
    pub fn grow_to(&mut self, top: u32) -> bool {
        let needed = (top - STACK_START) as usize;
        needed <= self.length
            || needed <= MAX_STACK_BYTES as usize
                && self.grow(needed.next_power_of_two().max(64)).is_some()
    }

    fn grow(&mut self, length: usize) -> Option<()> {
        let (bytes, mut stack) = (Bytes::poisoned(length * LANES)?, vec![0; self.length]);
        for lane in 0..LANES {
            self.bytes.read(lane * self.length, &mut stack);
            bytes.write(lane * length, &stack);
        }
        *self = Self { bytes, length };
        Some(())
    }

    pub fn offset(&self, lane: usize, address: u32) -> usize {
        lane * self.length + (address - STACK_START) as usize
    }

    /// Poisons a new frame, so that a call does not see an earlier call's data.
    pub fn poison(&self, lane: usize, addresses: Range<u32>) {
        self.bytes.fill(self.offset(lane, addresses.start), addresses.len(), POISON);
    }

    /// Copies within one lane's stack, between places that do not overlap.
    pub fn copy(&self, lane: usize, to: u32, from: u32, length: u32) {
        let size = 1 << (to | from | length | 8).trailing_zeros();
        let (to, from) = (self.offset(lane, to), self.offset(lane, from));
        for at in (0..length as usize).step_by(size) {
            self.bytes.store(to + at, size, self.bytes.load(from + at, size));
        }
    }
}
