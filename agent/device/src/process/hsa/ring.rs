//! A hardware queue: a ring of AQL packets, which the GPU reads when its doorbell is rung.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Release;

use super::runtime::Runtime;
use super::sys::*;
use crate::process::backend::Outcome;

/// Header bits that make a packet start after all earlier ones have ended, see what the host and
/// other queues wrote, and publish its own results to them.
const IN_ORDER: u32 = 1 << PACKET_HEADER_BARRIER
    | FENCE_SCOPE_SYSTEM << PACKET_HEADER_SCACQUIRE_FENCE_SCOPE
    | FENCE_SCOPE_SYSTEM << PACKET_HEADER_SCRELEASE_FENCE_SCOPE;

type Words = [u32; 16];

/// The properties of a queue that a kernel can ask for in its hidden arguments.
#[derive(Clone, Copy)]
pub struct QueueInfo {
    pub address: u64,
    /// The upper halves of the flat addresses at which private and block-shared memory start.
    pub private_base: u32,
    pub shared_base: u32,
}

pub struct Ring {
    runtime: &'static Runtime,
    queue: *const Queue,
    /// A copy of the queue's header, which never changes.
    layout: Queue,
    pub info: QueueInfo,
}

impl Ring {
    pub fn new(runtime: &'static Runtime, gpu: Agent, packets: u32) -> Outcome<Self> {
        let queue = runtime.create_queue(gpu, packets)?;
        // SAFETY: each of ROCr's queues starts an `amd_queue_t`. The GPU has no work on it yet.
        let whole = unsafe { queue.cast::<AmdQueue>().read() };
        let info = QueueInfo {
            address: queue as u64,
            private_base: whole.private_segment_aperture_base_hi,
            shared_base: whole.group_segment_aperture_base_hi,
        };
        Ok(Self { runtime, queue, layout: whole.hsa_queue, info })
    }

    pub fn dispatch(&mut self, packet: DispatchPacket) {
        self.publish(PACKET_TYPE_KERNEL_DISPATCH, bytemuck::cast(packet));
    }

    /// Blocks later packets until all the signals in `after`, at most five, are 0.
    pub fn barrier(&mut self, after: impl IntoIterator<Item = Signal>, done: Option<Signal>) {
        let mut packet =
            BarrierPacket { completion_signal: done.unwrap_or_default(), ..Default::default() };
        for (index, signal) in after.into_iter().enumerate() {
            packet.dep_signal[index] = signal;
        }
        self.publish(PACKET_TYPE_BARRIER_AND, bytemuck::cast(packet));
    }

    fn publish(&mut self, kind: u32, [first, rest @ ..]: Words) {
        let (functions, size) = (&self.runtime.0, u64::from(self.layout.size));
        // SAFETY: the queue is never destroyed. Its ring has `size` aligned slots, and one that
        // the read index has passed is ours until its header is stored.
        let index = unsafe {
            let index = (functions.hsa_queue_add_write_index_relaxed)(self.queue, 1);
            // A lane keeps the ring half empty, so only a lagging read index makes this wait.
            while index - (functions.hsa_queue_load_read_index_scacquire)(self.queue) >= size {
                std::thread::yield_now();
            }
            let slot = (self.layout.base_address as *mut Words).add((index % size) as usize);
            let slot = slot.cast::<u32>();
            slot.add(1).copy_from_nonoverlapping(rest.as_ptr(), rest.len());
            AtomicU32::from_ptr(slot).store(first | IN_ORDER | kind, Release);
            index
        };
        self.runtime.store(self.layout.doorbell_signal, index as i64);
    }
}
