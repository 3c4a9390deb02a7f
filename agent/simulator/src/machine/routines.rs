//! The functions that NVIDIA's driver provides to every module.

use super::lanes::Lanes;
use super::operands::Slot;
use super::rows::each;
use crate::error::{Cause, LaneResult, lane_fault};
use crate::printf;

#[derive(Clone, Copy)]
pub enum Routine {
    Print,
    Allocate,
    Free,
    FailAssertion,
}

impl Routine {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "vprintf" => Some(Self::Print),
            "malloc" => Some(Self::Allocate),
            "free" => Some(Self::Free),
            "__assertfail" => Some(Self::FailAssertion),
            _ => None,
        }
    }

    /// Runs the routine for each active lane. `frame` is the local address of the caller's frame,
    /// which holds the call's slots.
    pub fn call(
        self,
        arguments: &[Slot],
        results: &[Slot],
        frame: u32,
        lanes: &mut Lanes<'_, '_>,
    ) -> LaneResult {
        let (stacks, grid) = (lanes.stacks, lanes.spaces.grid);
        for lane in each(lanes.mask) {
            let place = |slot: &Slot| {
                (stacks.offset(lane, frame + slot.offset), slot.bytes.min(8) as usize)
            };
            let argument = |index: usize| {
                let mut bytes = [0; 8];
                if let Some((at, size)) = arguments.get(index).map(place) {
                    stacks.bytes.read(at, &mut bytes[..size]);
                }
                u64::from_le_bytes(bytes)
            };
            let read = &mut |address, bytes: &mut [u8]| {
                lanes.read_aligned(lane, address, bytes.len() as u64, bytes)
            };
            let result = match self {
                Self::Print => {
                    let (text, count) = printf::format(read, argument(0), argument(1))?;
                    (grid.launch.output)(&text);
                    count
                }
                Self::Allocate => grid.memory.allocate_in_heap(argument(0)).unwrap_or(0),
                Self::Free if argument(0) == 0 || grid.memory.free_in_heap(argument(0)) => 0,
                Self::Free => {
                    let deed = format!(
                        "freed {:#x}, which is not from `malloc` or has been freed",
                        argument(0)
                    );
                    return lane_fault(Cause::Address, lane, deed);
                }
                Self::FailAssertion => {
                    let [condition, file] =
                        [0, 1].map(|index| printf::read_text(read, argument(index), usize::MAX));
                    let [condition, file] =
                        [condition?, file?].map(|text| String::from_utf8_lossy(&text).into_owned());
                    let deed = format!(
                        "failed the assertion `{condition:.1000}` of {file:.400}:{}",
                        argument(2)
                    );
                    return lane_fault(Cause::Assertion, lane, deed);
                }
            };
            if let Some((at, size)) = results.first().map(place) {
                stacks.bytes.write(at, &result.to_le_bytes()[..size]);
            }
        }
        Ok(())
    }
}
