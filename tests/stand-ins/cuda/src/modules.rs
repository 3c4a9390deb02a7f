//! Modules and their functions.

use offhost_image::Format;
use stand_in_twin::Module;

use crate::{INVALID_PTX, OUT_OF_MEMORY, Result, SETTINGS, require, setting};

#[derive(Clone)]
pub struct Function {
    pub twin: stand_in_twin::Function,
    pub module: usize,
    pub dynamic_shared_bytes: u32,
}

/// # Safety
///
/// `image` must be whole PTX with its zero, or a whole cubin.
pub unsafe fn load(image: *const u8) -> Result<Module> {
    let module = Module::load(&SETTINGS.images, |member| {
        let ending = if member.identify().unwrap().0 == Format::Ptx { &[0][..] } else { &[] };
        // SAFETY: the caller vouches for the image.
        unsafe { starts_with(image, member.bytes.iter().chain(ending)) }
    });
    module.ok_or(INVALID_PTX)
}

/// # Safety
///
/// As for [`load`].
pub unsafe fn starts_with<'a>(image: *const u8, bytes: impl IntoIterator<Item = &'a u8>) -> bool {
    // SAFETY: the comparison stops at the first difference, so within the caller's image.
    bytes.into_iter().enumerate().all(|(at, &byte)| unsafe { *image.add(at) } == byte)
}

/// Takes and touches the memory that the settings ask for, as a compiler does on a hostile image.
pub fn take_host_memory() -> Result<()> {
    for (key, kind) in [("compiler-heap", libc::MAP_PRIVATE), ("compiler-shared", libc::MAP_SHARED)]
    {
        let (length, access) = (setting(key) as usize, libc::PROT_READ | libc::PROT_WRITE);
        let flags = kind | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let memory = unsafe { libc::mmap(std::ptr::null_mut(), length, access, flags, -1, 0) };
        require(length == 0 || memory != libc::MAP_FAILED, OUT_OF_MEMORY)?;
    }
    Ok(())
}
