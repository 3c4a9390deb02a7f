//! Modules and their functions.

use std::ffi::CStr;

use offhost_image::{Format, Member, find_containers, members};
use offhost_simulator::{Kernel, Memory, Program};

use crate::{OUT_OF_MEMORY, Result, SETTINGS, require, setting};

/// An ELF file with only the null section and the sections' names, which are one zero byte.
const EMPTY_ELF: [u8; 192] = {
    let mut file = [0; 192];
    *file.first_chunk_mut().unwrap() = *b"\x7fELF\x02\x01\x01";
    // e_shoff, e_shentsize, e_shnum and e_shstrndx.
    (file[0x28], file[0x3a], file[0x3c], file[0x3e]) = (64, 64, 2, 1);
    // The names' sh_type, sh_offset and sh_size.
    (file[128 + 4], file[128 + 0x18], file[128 + 0x20]) = (3, 64, 1);
    file
};

#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub kernel: Kernel,
    pub module: usize,
    pub dynamic_shared_bytes: u32,
}

/// What passes for the cubin of some PTX: an empty one, followed by that text. The error is the
/// compiler's log.
pub fn compile(ptx: &CStr) -> std::result::Result<Vec<u8>, String> {
    Program::load(ptx.to_bytes(), &Memory::default(), SETTINGS.memory)
        .map_err(|it| it.to_string())?;
    Ok([&EMPTY_ELF, ptx.to_bytes_with_nul()].concat())
}

/// # Safety
///
/// `cubin` must be a whole one, from `compile` or from NVIDIA's tools.
pub unsafe fn load(cubin: *const u8, memory: &Memory) -> Option<Program> {
    // SAFETY: the comparison stops at the first difference, so within the caller's image.
    let starts_with =
        |bytes: &[u8]| (0..).zip(bytes).all(|(at, &byte)| unsafe { *cubin.add(at) } == byte);
    let load = |ptx: &[u8]| Program::load(ptx, memory, SETTINGS.memory).ok();
    if starts_with(&EMPTY_ELF) {
        // SAFETY: `compile` has put a C string after that header.
        return load(unsafe { CStr::from_ptr(cubin.add(EMPTY_ELF.len()).cast()) }.to_bytes());
    }
    let is_ptx = |member: &&Member<'_>| member.identify().unwrap().0 == Format::Ptx;
    let containers = find_containers(&SETTINGS.images).into_iter().map(|it| members(it).unwrap());
    let mut own =
        containers.filter(|members| members.iter().any(|member| starts_with(&member.bytes)));
    own.next()?.iter().filter(is_ptx).find_map(|ptx| load(&ptx.bytes))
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
