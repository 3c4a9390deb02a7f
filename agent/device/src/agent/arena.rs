//! The CPU device's memory. The agent maps it too, so that a transfer is one copy.

use std::collections::HashSet;

use offhost_abi::DeviceAddress;

use crate::shared::{HUGE_PAGE, SharedMemory};

pub struct Arena {
    memory: SharedMemory,
    /// Where the device process says that it has mapped the memory.
    pub base: DeviceAddress,
    /// The offsets of the extents for which a huge page was asked.
    collapsed: HashSet<usize>,
}

impl Arena {
    pub fn new(memory: SharedMemory, base: DeviceAddress) -> Self {
        Self { memory, base, collapsed: HashSet::new() }
    }

    /// Where a range lies in the arena. A program's globals do not.
    #[inline]
    pub fn offset(&self, address: DeviceAddress, length: usize) -> Option<usize> {
        let offset = address.checked_sub(self.base)? as usize;
        (offset.checked_add(length)? <= self.memory.len()).then_some(offset)
    }

    #[inline]
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        if bytes.len() >= HUGE_PAGE {
            self.back_with_huge_pages(offset, bytes.len());
        }
        self.memory.write(offset, bytes);
    }

    #[inline]
    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        self.memory.read(offset, bytes);
    }

    /// Faulting small pages in costs several times the copy. The range is about to be overwritten.
    fn back_with_huge_pages(&mut self, offset: usize, length: usize) {
        let last = offset + length - HUGE_PAGE;
        for extent in (offset.next_multiple_of(HUGE_PAGE)..=last).step_by(HUGE_PAGE) {
            if self.collapsed.insert(extent) {
                self.memory.write(extent, &[0]);
                self.memory.collapse(extent);
            }
        }
    }
}
