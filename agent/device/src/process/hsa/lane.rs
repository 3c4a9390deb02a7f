//! One hardware queue, and the copies between its packets, as a single line of steps.
//!
//! Packets follow each other by their barrier bit. Copies run on other engines, so a copy waits for
//! the signal of the step before it, and a barrier packet makes the step after it wait in turn.

use std::collections::VecDeque;
use std::rc::Rc;

use offhost_core::{Dispatch, KernelId};

use super::gpu::Gpu;
use super::program::{Kernel, MAX_SEGMENT_BYTES};
use super::ring::Ring;
use super::runtime::{HostMemory, Place};
use super::signals::Completion;
use super::sys::AGENT_INFO_QUEUE_MAX_SIZE;
use crate::process::backend::Outcome;

const RING_PACKETS: u32 = 1024;
/// Arguments lie in a ring of their own. Positions in it count bytes since the start.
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
    /// The GPU reads these until the step has started, so they must not be used again before.
    _after: [Option<Rc<Completion>>; 2],
    /// The position from which arguments belong to this step or later ones.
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
    /// How many came before those.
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

    /// How many steps it has been given.
    pub fn posted(&self) -> u64 {
        self.retired + self.pending.len() as u64
    }

    /// Whether any step fits, even the largest arguments after a gap at the end of their ring.
    pub fn has_room(&self) -> bool {
        let used = self.pending.front().map_or(0, |oldest| self.arguments_end - oldest.arguments);
        self.pending.len() < self.max_steps && used <= ARGUMENT_BYTES / 4
    }

    pub fn launch(&mut self, kernel: &Kernel, dispatch: &Dispatch<'_>, done: Rc<Completion>) {
        kernel.fill_segment(&mut self.segment, dispatch, self.ring.facts);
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

    pub fn copy(&mut self, ends: [Place; 2], length: usize, done: Rc<Completion>) -> Outcome<()> {
        let latest = self.pending.back().map(|step| step.done.clone());
        let after = latest.as_ref().map(|latest| latest.signal);
        self.gpu.runtime.copy(ends, length, after, done.signal)?;
        self.add(Kind::Copy, done, [latest, None]);
        Ok(())
    }

    /// A step that does nothing, once `also` has finished as well as the steps before it.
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
