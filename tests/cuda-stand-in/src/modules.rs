//! A module is the CPU build of the image that was asked for.

use std::ffi::{CStr, CString, c_void};
use std::io::Write;
use std::os::fd::FromRawFd;

use offhost_image::{Format, Image, Member, Signature, Symbols, find_containers, members};

use crate::settings::SETTINGS;
use crate::{INVALID_PTX, NOT_FOUND, Result};

pub struct Module {
    library: usize,
    gpu: Symbols,
    cpu: Symbols,
}

#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub module: usize,
    pub dynamic_shared_bytes: u32,
    entry: usize,
    gpu: Signature,
    cpu: Signature,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Line([u8; 64]);

impl Module {
    /// # Safety
    ///
    /// `image` must be whole PTX with its zero, or a whole cubin.
    pub unsafe fn load(image: *const u8) -> Result<Self> {
        let is_given = |member: &&Member<'_>| {
            let ending = if member.identify().unwrap().0 == Format::Ptx { &[0][..] } else { &[] };
            // SAFETY: the comparison stops at the first difference, so within the caller's image.
            member
                .bytes
                .iter()
                .chain(ending)
                .enumerate()
                .all(|(at, &byte)| unsafe { *image.add(at) } == byte)
        };
        for container in find_containers(&SETTINGS.images) {
            let members = members(container).unwrap();
            if let Some(given) = members.iter().find(is_given) {
                let [gpu, cpu] =
                    [given, &members[0]].map(|member| Image::parse(member).unwrap().symbols);
                return Ok(Self { library: open(&members[0].bytes), gpu, cpu });
            }
        }
        Err(INVALID_PTX)
    }

    pub fn function(&self, module: usize, name: &CStr) -> Result<Function> {
        let text = name.to_str().unwrap();
        let signature = |symbols: &Symbols| symbols.kernels.get(text)?.signature.clone();
        Ok(Function {
            name: text.to_owned(),
            module,
            dynamic_shared_bytes: 48 << 10,
            gpu: signature(&self.gpu).ok_or(NOT_FOUND)?,
            cpu: signature(&self.cpu).ok_or(NOT_FOUND)?,
            entry: self.address(name) as usize,
        })
    }

    /// The address and size of a global.
    pub fn global(&self, name: &CStr) -> Result<(u64, u64)> {
        let global = self.gpu.globals.get(name.to_str().unwrap()).ok_or(NOT_FOUND)?;
        Ok((self.address(name), global.size))
    }

    fn address(&self, name: &CStr) -> u64 {
        // SAFETY: the library is never closed.
        unsafe { libc::dlsym(self.library as *mut c_void, name.as_ptr()) as u64 }
    }
}

/// Each load gets a file of its own, and so its own globals.
fn open(image: &[u8]) -> usize {
    // SAFETY: the new descriptor has no other owner, and the image is one of the tests' own.
    unsafe {
        let number = libc::memfd_create(c"module".as_ptr(), 0);
        let mut file = std::mem::ManuallyDrop::new(std::fs::File::from_raw_fd(number));
        file.write_all(image).unwrap();
        let path = CString::new(format!("/proc/self/fd/{number}")).unwrap();
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        library as usize
    }
}

impl Function {
    /// Reads as much as the GPU image declares, as the driver does, and packs it for the CPU.
    ///
    /// # Safety
    ///
    /// `places` must point to each of the kernel's parameters.
    pub unsafe fn pack(&self, places: *const *const u8) -> Vec<Line> {
        let mut packed = vec![Line([0; 64]); self.cpu.packed_size() as usize / 64 + 1];
        for (index, (gpu, cpu)) in
            self.gpu.parameters().iter().zip(self.cpu.parameters()).enumerate()
        {
            assert_eq!(gpu.size, cpu.size);
            // SAFETY: the caller vouches for the source, and `packed` has room.
            unsafe {
                let place = packed.as_mut_ptr().cast::<u8>().add(cpu.offset as usize);
                place.copy_from(*places.add(index), gpu.size as usize);
            }
        }
        packed
    }

    /// `shape` is the grid and then the block.
    pub fn run(&self, arguments: &[Line], shape: [u32; 6], shared_bytes: u32) {
        type Entry = extern "C" fn(*const Line, *const u32, *mut Line, u64, u64);
        let mut shared = vec![Line([0xA5; 64]); shared_bytes as usize / 64 + 1];
        let blocks = shape[..3].iter().copied().map(u64::from).product();
        // SAFETY: the kernel header gives every kernel this signature.
        let entry = unsafe { std::mem::transmute::<usize, Entry>(self.entry) };
        entry(arguments.as_ptr(), shape.as_ptr(), shared.as_mut_ptr(), 0, blocks);
    }
}
