//! The linear memory of a guest that may have threads, and whose kernels may use it in place.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use anyhow::Result;
use offhost_core::SharedBytes;
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use wasmtime::{Engine, MemoryType, MemoryTypeBuilder};

use crate::engine::WASM64_MEMORY_BYTES;

pub struct SharedMemory {
    pub linear: wasmtime::SharedMemory,
    /// What holds its pages, if the guest has asked for unified memory.
    pub file: Option<Arc<OwnedFd>>,
}

impl SharedMemory {
    /// Makes the memory that a module imports. wasmtime asks no one before it grows such a memory,
    /// so its maximum is the run's limit.
    pub fn new(engine: &Engine, import: &MemoryType, limit: u64, is_unified: bool) -> Result<Self> {
        let pages = limit.min(WASM64_MEMORY_BYTES) / import.page_size();
        let pages = pages.min(import.maximum().unwrap_or(pages));
        let mut kind = MemoryTypeBuilder::new();
        let kind =
            kind.memory64(true).shared(true).min(import.minimum()).max(Some(pages)).build()?;
        let linear = wasmtime::SharedMemory::new(engine, kind)?;
        prefer_huge_pages_for_growth(&linear, pages * import.page_size());
        let file = is_unified.then(|| move_to_file(&linear, pages * import.page_size()));
        Ok(Self { file: file.transpose()?.map(Arc::new), linear })
    }

    #[inline]
    pub fn bytes(&self) -> SharedBytes<'_> {
        self.linear.data().into()
    }
}

/// A heap is usually dense, and huge pages make its first touch and its random reads much cheaper.
/// The stack and the static variables lie below it, and are often sparse.
#[allow(unsafe_code)]
fn prefer_huge_pages_for_growth(memory: &wasmtime::SharedMemory, most_bytes: u64) {
    let end = memory.data().as_ptr_range().end.cast_mut().cast();
    let length = most_bytes as usize - memory.data().len();
    // SAFETY: the range lies in the memory's own reservation, and this advice keeps its contents.
    let _ = unsafe { mm::madvise(end, length, Advice::LinuxHugepage) };
}

/// Most of a thread's stack is never touched.
#[allow(unsafe_code)]
pub fn avoid_huge_pages(stack: SharedBytes<'_>) {
    // SAFETY: the range is mapped, and this advice keeps its contents.
    let _ = unsafe { mm::madvise(stack.as_ptr().cast(), stack.len(), Advice::LinuxNoHugepage) };
}

/// Puts a file in the place of a new memory's pages. wasmtime grows a memory by giving access to
/// more of its reservation, which works on these pages just as well.
#[allow(unsafe_code)]
fn move_to_file(memory: &wasmtime::SharedMemory, most_bytes: u64) -> Result<OwnedFd> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = rustix::fs::memfd_create("offhost-guest-memory", flags)?;
    rustix::fs::ftruncate(&file, most_bytes)?;
    // A device's process could otherwise shrink it, and crash the worker.
    rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    let (start, length) = (memory.data().as_ptr().cast_mut().cast(), memory.data().len());
    let place = MapFlags::SHARED | MapFlags::FIXED | MapFlags::NORESERVE;
    // SAFETY: the range lies in the memory's own reservation. No instance uses it yet, so it is all
    // zeros, as the file is. The same part of it ends up accessible.
    unsafe {
        mm::mmap(start, most_bytes as usize, ProtFlags::empty(), place, &file, 0)?;
        mm::mprotect(start, length, MprotectFlags::READ | MprotectFlags::WRITE)?;
    }
    Ok(file)
}
