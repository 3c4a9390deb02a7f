//! Calls and returns, which copy parameters between frames.

use super::warp::{Frame, Strand, Warp};
use crate::error::{Cause, LaneResult, lane_fault};
use crate::instructions::{Call, Callee, Operation};
use crate::machine::{AlignedRow, FRAME_POINTER, LANES, Slot, Spaces, each};
use crate::memory::{CHUNK_BYTES, POISON, windows};
use crate::{MAX_REGISTERS, MAX_STACK_BYTES};

const MAX_CALL_DEPTH: usize = 4096;

impl<'a> Warp<'a> {
    /// Allocates a frame for a call of function `index`, above the caller's frame and registers.
    pub fn new_frame(
        &mut self,
        index: usize,
        caller: &Frame,
        callers_registers: u32,
        mask: u32,
    ) -> LaneResult<Frame> {
        let function = &self.program.functions[index];
        let start = caller.top.next_multiple_of(function.frame_alignment.max(CHUNK_BYTES as u32));
        let (first_register, top) =
            (caller.first_register + callers_registers, start + function.frame_bytes);
        let rows = (first_register + function.register_count) as usize;
        let added_rows = rows.saturating_sub(self.registers.len());
        if rows > MAX_REGISTERS as usize
            || self.registers.try_reserve(added_rows).is_err()
            || !self.stacks.grow_to(top)
        {
            return overflow(mask, &function.name);
        }
        let poison = AlignedRow([u64::from_ne_bytes([POISON; 8]); LANES]);
        self.registers.resize(self.registers.len() + added_rows, poison);
        if function.frame_bytes > 0 {
            let pointers = &mut self.registers[(first_register + FRAME_POINTER.0) as usize].0;
            each(mask).for_each(|lane| pointers[lane] = start.into());
        }
        if function.has_local_variables {
            each(mask).for_each(|lane| self.stacks.poison(lane, start..top));
        }
        Ok(Frame {
            function: index as u32,
            at: function.first_instruction,
            first_register,
            start,
            top,
        })
    }

    pub fn call(
        &mut self,
        call: &Call,
        strand: &mut Strand,
        spaces: &mut Spaces<'a>,
    ) -> LaneResult {
        let address = match call.callee {
            Callee::At(source) => self.uniform_value(source, strand, spaces),
            Callee::Routine(routine) => {
                let lanes = &mut self.lanes(&strand.frame, strand.mask, spaces);
                routine.call(&call.arguments, &call.results, strand.frame.start, lanes)?;
                strand.frame.at += 1;
                return Ok(());
            }
        };
        let (functions, index) =
            (&self.program.functions, address.wrapping_sub(windows::FUNCTIONS) as usize);
        let Some(callee) = functions.get(index).filter(|callee| !callee.is_kernel) else {
            return lane_fault(
                Cause::Address,
                strand.first(),
                format!("called {address:#x}, which is not a function of the device"),
            );
        };
        if callee.parameters.len() != call.arguments.len()
            || callee.results.len() < call.results.len()
        {
            let deed = format!("called `{:.400}` through a pointer of another type", callee.name);
            return lane_fault(Cause::Other, strand.first(), deed);
        }
        if strand.callers.len() == MAX_CALL_DEPTH {
            return overflow(strand.mask, &callee.name);
        }
        let caller = strand.frame;
        strand.frame = self.new_frame(
            index,
            &caller,
            functions[caller.function as usize].register_count,
            strand.mask,
        )?;
        strand.callers.push(caller);
        self.pass(strand.mask, (&callee.parameters, &strand.frame), (&call.arguments, &caller));
        Ok(())
    }

    pub fn return_to_caller(&mut self, strand: &mut Strand) {
        let Some(caller) = strand.callers.pop() else { return };
        if let Operation::Call(call) = &self.program.instructions[caller.at as usize].operation {
            let results = &self.program.functions[strand.frame.function as usize].results;
            self.pass(strand.mask, (&call.results, &caller), (results, &strand.frame));
        }
        strand.frame = Frame { at: caller.at + 1, ..caller };
    }

    fn pass(
        &self,
        mask: u32,
        (to, to_frame): (&[Slot], &Frame),
        (from, from_frame): (&[Slot], &Frame),
    ) {
        for (to, from) in to.iter().zip(from) {
            let (to, from, length) = (
                to_frame.start + to.offset,
                from_frame.start + from.offset,
                to.bytes.min(from.bytes),
            );
            each(mask).for_each(|lane| self.stacks.copy(lane, to, from, length));
        }
    }
}

fn overflow<T>(mask: u32, function: &str) -> LaneResult<T> {
    let deed = format!(
        "ran out of stack for `{function:.400}`; it has {} KiB, {MAX_REGISTERS} registers and {MAX_CALL_DEPTH} calls",
        MAX_STACK_BYTES >> 10
    );
    lane_fault(Cause::Stack, mask.trailing_zeros() as usize % LANES, deed)
}
