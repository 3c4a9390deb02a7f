//! Host memory that this process shares with the GPU.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering};

pub struct HostMemory {
    address: u64,
    length: usize,
}

impl HostMemory {
    /// # Safety
    ///
    /// The range must be writable memory that is never freed, and that nothing else in this process
    /// refers to.
    pub unsafe fn new(address: u64, length: usize) -> Self {
        Self { address, length }
    }

    pub fn address(&self, offset: usize) -> u64 {
        self.address + offset as u64
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        assert!(offset <= self.length && bytes.len() <= self.length - offset);
        // SAFETY: the range is checked, the memory is never freed, and no slice lies in it.
        unsafe {
            (self.address(offset) as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        }
    }

    pub fn load(&self, offset: usize) -> u64 {
        self.word(offset).load(Ordering::Acquire)
    }

    pub fn store(&self, offset: usize, value: u64) {
        self.word(offset).store(value, Ordering::Release);
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(
            offset < self.length
                && self.length - offset >= 8
                && self.address(offset).is_multiple_of(8)
        );
        // SAFETY: the word is aligned and lies in memory that is never freed. Its one owner calls
        // `write` only while it holds no such reference.
        unsafe { AtomicU64::from_ptr(self.address(offset) as *mut u64) }
    }
}
