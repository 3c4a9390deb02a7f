//! A lane is an in-order sequence of steps: the packets of one hardware queue, and the copies
//! between them.
//!
//! The barrier bit keeps packets in order. Copies run on separate engines, so a copy waits for the
//! signal of the previous step, and a barrier packet makes the next step wait for the copy.

use std::collections::VecDeque;
use std::rc::Rc;

use offhost_core::{Dispatch, KernelId};

use super::gpu::Gpu;
use super::host_memory::HostMemory;
use super::program::{Kernel, MAX_SEGMENT_BYTES};
use super::ring::Ring;
use super::runtime::CopyEnd;
use super::signals::Completion;
use super::sys::AGENT_INFO_QUEUE_MAX_SIZE;
use crate::process::backend::Outcome;

const RING_PACKETS: u32 = 1024;
/// The size of the ring buffer for kernels' arguments. Positions in it grow without bound, and are
/// taken modulo this size.
const ARGUMENT_BYTES: usize = 4 * MAX_SEGMENT_BYTES as usize;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Launch(KernelId),
    Copy,
    Barrier,
}

pub struct Step {
    pub kind: Kind,
    pub done: Rc<Completion>,
    /// The signals that this step waits for. Holding them keeps them from being reused while the
    /// GPU may still read them.
    _after: [Option<Rc<Completion>>; 2],
    /// The position in the argument ring from which this step and later ones have their arguments.
    arguments: usize,
}

pub struct Lane {
    gpu: Gpu,
    ring: Ring,
    max_steps: usize,
    arguments: HostMemory,
    arguments_end: usize,
    segment: Vec<u8>,
    /// The steps that are not known to have finished.
    pub pending: VecDeque<Step>,
    /// How many steps have finished and been removed from `pending`.
    pub retired: u64,
}

impl Lane {
    pub fn new(gpu: Gpu) -> Outcome<Self> {
        let packets = RING_PACKETS.min(gpu.attribute(AGENT_INFO_QUEUE_MAX_SIZE)?);
        Ok(Self {
            gpu,
            ring: Ring::new(gpu.runtime, gpu.agent, packets)?,
            // A step is at most two packets.
            max_steps: (packets as usize / 4).max(1),
            arguments: gpu.allocate_on_host(ARGUMENT_BYTES)?,
            arguments_end: 0,
            segment: Vec::new(),
            pending: VecDeque::new(),
            retired: 0,
        })
    }

    /// Returns how many steps have ever been added.
    pub fn posted(&self) -> u64 {
        self.retired + self.pending.len() as u64
    }

    /// Returns whether any step would fit, even one with the largest arguments that must wrap
    /// around the argument ring.
    pub fn has_room(&self) -> bool {
        let used = self.pending.front().map_or(0, |oldest| self.arguments_end - oldest.arguments);
        self.pending.len() < self.max_steps && used <= ARGUMENT_BYTES / 4
    }

    pub fn launch(&mut self, kernel: &Kernel, dispatch: &Dispatch<'_>, done: Rc<Completion>) {
        kernel.fill_segment(&mut self.segment, dispatch, self.ring.info);
        let mut start = self.arguments_end.next_multiple_of(kernel.segment_alignment as usize);
        if start % ARGUMENT_BYTES + self.segment.len() > ARGUMENT_BYTES {
            start = start.next_multiple_of(ARGUMENT_BYTES);
        }
        let offset = start % ARGUMENT_BYTES;
        self.arguments.write(offset, &self.segment);

        let copy = self.latest_copy();
        if let Some(copy) = &copy {
            self.ring.barrier([copy.signal], None);
        }
        self.ring.dispatch(kernel.packet(dispatch, self.arguments.address(offset), done.signal));
        self.add(Kind::Launch(dispatch.kernel), done, [copy, None]);
        self.arguments_end = start + self.segment.len();
    }

    pub fn copy(&mut self, ends: [CopyEnd; 2], length: usize, done: Rc<Completion>) -> Outcome<()> {
        let latest = self.pending.back().map(|step| step.done.clone());
        let after = latest.as_ref().map(|latest| latest.signal);
        self.gpu.runtime.copy(ends, length, after, done.signal)?;
        self.add(Kind::Copy, done, [latest, None]);
        Ok(())
    }

    /// Adds an empty step, which finishes after `also` and all earlier steps.
    pub fn barrier(&mut self, also: Option<Rc<Completion>>, done: Rc<Completion>) {
        let after = [self.latest_copy(), also];
        self.ring.barrier(after.iter().flatten().map(|after| after.signal), Some(done.signal));
        self.add(Kind::Barrier, done, after);
    }

    fn latest_copy(&self) -> Option<Rc<Completion>> {
        self.pending.back().filter(|step| step.kind == Kind::Copy).map(|step| step.done.clone())
    }

    fn add(&mut self, kind: Kind, done: Rc<Completion>, after: [Option<Rc<Completion>>; 2]) {
        self.pending.push_back(Step { kind, done, _after: after, arguments: self.arguments_end });
    }
}
