//! The buffer in the channel through which copies pass, where the worker cannot reach device memory.

use offhost_abi::{DeviceAddress, limits};
use offhost_core::{EventId, QueueId};

use crate::layout::STAGING_BYTES;

/// The worker fills or empties one chunk while the device copies another.
pub const CHUNKS: usize = 4;
pub const CHUNK_BYTES: usize = STAGING_BYTES / CHUNKS;
pub const STAGING_ALIGNMENT: usize = 256;

/// Staging is handed out in order, and a chunk is reused once the copies through it are over.
pub struct Staging {
    /// Where the device process has it.
    base: DeviceAddress,
    pub chunk: usize,
    pub used: usize,
    /// The queues that have copied through each chunk.
    pub users: [Vec<QueueId>; CHUNKS],
}

impl Staging {
    pub fn new(base: DeviceAddress) -> Self {
        Self { base, chunk: 0, used: 0, users: Default::default() }
    }

    pub fn address(&self, offset: usize) -> DeviceAddress {
        self.base.wrapping_add(offset as u64)
    }
}

/// The event, beyond those of the guest, that follows a queue's copies through a chunk.
pub fn fence(chunk: usize, queue: QueueId) -> EventId {
    (limits::EVENTS + queue as usize * CHUNKS + chunk) as EventId
}
