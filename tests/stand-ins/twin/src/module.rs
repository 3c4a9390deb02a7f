//! A module is the CPU build of the image that was asked for.

use std::ffi::{CString, c_void};
use std::io::Write;
use std::os::fd::FromRawFd;

use offhost_image::{
    Format, Image, Kernel, Member, Parameter, Signature, Symbols, find_containers, members,
};

pub struct Module {
    pub cpu_build: Vec<u8>,
    library: usize,
    gpu: Symbols,
    cpu: Symbols,
}

#[derive(Clone)]
pub struct Function {
    pub name: String,
    /// As the GPU's image declares it.
    pub gpu: Kernel,
    entry: usize,
    cpu: Signature,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Line([u8; 64]);

impl Module {
    /// Loads the first member of the container among `images` that has the given image.
    pub fn load(images: &[u8], is_given: impl Fn(&Member<'_>) -> bool) -> Option<Self> {
        find_containers(images).into_iter().find_map(|container| {
            let members = members(container).unwrap();
            members[0].identify().ok().filter(|&(format, _)| format == Format::Elf)?;
            let given = members.iter().find(|member| is_given(member))?;
            let [gpu, cpu] =
                [given, &members[0]].map(|member| Image::parse(member).unwrap().symbols);
            let cpu_build = members[0].bytes.to_vec();
            Some(Self { library: open(&cpu_build), cpu_build, gpu, cpu })
        })
    }

    pub fn function(&self, name: &str) -> Option<Function> {
        Some(Function {
            name: name.to_owned(),
            gpu: self.gpu.kernels.get(name)?.clone(),
            cpu: self.cpu.kernels.get(name)?.signature.clone()?,
            entry: self.address(name) as usize,
        })
    }

    /// The address and size of a global.
    pub fn global(&self, name: &str) -> Option<(u64, u64)> {
        Some((self.address(name), self.gpu.globals.get(name)?.size))
    }

    fn address(&self, name: &str) -> u64 {
        let name = CString::new(name).unwrap();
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
    /// On the GPU.
    pub fn signature(&self) -> &Signature {
        self.gpu.signature.as_ref().unwrap()
    }

    /// Reads as much as the GPU image declares, as the driver does, and packs it for the CPU.
    ///
    /// # Safety
    ///
    /// `source` must point to the parameter whose index and place it is given.
    pub unsafe fn pack(&self, source: impl Fn(usize, &Parameter) -> *const u8) -> Vec<Line> {
        let mut packed = vec![Line([0; 64]); self.cpu.packed_size() as usize / 64 + 1];
        for (index, (gpu, cpu)) in
            self.signature().parameters().iter().zip(self.cpu.parameters()).enumerate()
        {
            assert_eq!(gpu.size, cpu.size);
            // SAFETY: the caller vouches for the source, and `packed` has room.
            unsafe {
                let place = packed.as_mut_ptr().cast::<u8>().add(cpu.offset as usize);
                place.copy_from(source(index, gpu), gpu.size as usize);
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
