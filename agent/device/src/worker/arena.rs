//! The CPU device's memory. The worker maps it too, so that a transfer is one copy.

use std::collections::HashSet;
use std::sync::Mutex;

use offhost_abi::DeviceAddress;

use crate::shared::{HUGE_PAGE, SharedMemory};

/// One core cannot use all of the memory's bandwidth. A thread's share must repay its start.
const BYTES_PER_THREAD: usize = 2 * HUGE_PAGE;
const MAX_THREADS: usize = 4;

pub struct Arena {
    memory: SharedMemory,
    /// Where the device process says that it has mapped the memory, once it was asked.
    pub base: Option<DeviceAddress>,
    /// The offsets of the extents for which a huge page was asked.
    collapsed: HashSet<usize>,
    /// The device is idle during a copy, so the copy may use as many cores as it has.
    cores: usize,
}

impl Arena {
    pub fn new(memory: SharedMemory, cores: usize) -> Self {
        Self { memory, base: None, collapsed: HashSet::new(), cores }
    }

    /// Where a range lies in the arena. A program's globals do not.
    #[inline]
    pub fn offset(&self, address: DeviceAddress, length: usize) -> Option<usize> {
        let offset = address.checked_sub(self.base?)? as usize;
        (offset.checked_add(length)? <= self.memory.len()).then_some(offset)
    }

    #[inline]
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        match bytes.len() {
            ..HUGE_PAGE => self.memory.write(offset, bytes),
            _ => self.write_large(offset, bytes),
        }
    }

    #[inline]
    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        match bytes.len() {
            ..HUGE_PAGE => self.memory.read(offset, bytes),
            _ => self.read_large(offset, bytes),
        }
    }

    fn write_large(&mut self, offset: usize, bytes: &[u8]) {
        let (head, extents) = bytes.split_at(offset.next_multiple_of(HUGE_PAGE) - offset);
        self.memory.write(offset, head);
        let places = (offset + head.len()..).step_by(HUGE_PAGE).zip(extents.chunks(HUGE_PAGE));
        let pieces = places.map(|(place, piece)| {
            (place, piece, piece.len() == HUGE_PAGE && self.collapsed.insert(place))
        });
        share_out(self.cores, bytes.len(), pieces, |(place, piece, is_new)| {
            // Faulting small pages in costs several times the copy.
            if is_new {
                self.memory.write(place, &[0]);
                self.memory.collapse(place);
            }
            self.memory.write(place, piece);
        });
    }

    fn read_large(&self, offset: usize, bytes: &mut [u8]) {
        let length = bytes.len();
        let pieces = (offset..).step_by(HUGE_PAGE).zip(bytes.chunks_mut(HUGE_PAGE));
        share_out(self.cores, length, pieces, |(place, piece)| self.memory.read(place, piece));
    }
}

/// Copies the pieces on this thread, and on as many others as are worth it and can be started.
fn share_out<T>(
    cores: usize,
    bytes: usize,
    pieces: impl Iterator<Item = T> + Send,
    copy: impl Fn(T) + Sync,
) {
    let pieces = Mutex::new(pieces);
    let work = || std::iter::from_fn(|| pieces.lock().ok()?.next()).for_each(&copy);
    std::thread::scope(|scope| {
        for _ in 1..cores.min(MAX_THREADS).min(bytes / BYTES_PER_THREAD) {
            let _ = std::thread::Builder::new().name("copier".into()).spawn_scoped(scope, work);
        }
        work();
    });
}
