//! A loaded code object. Its kernels and variables are those of its twin, which is the CPU build from
//! the same container.

use std::ffi::{CString, c_void};
use std::io::Write;
use std::os::fd::FromRawFd;

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSegment, ObjectSymbol};
use offhost_image::{Format, Image, Kernel, Member, Signature, Symbols, find_containers, members};

use crate::SETTINGS;

pub struct Module {
    gpu: Symbols,
    body: Body,
}

enum Body {
    Twin {
        library: usize,
        symbols: Symbols,
    },
    /// The code object itself, and the address of its segments.
    Inert {
        image: Vec<u8>,
        base: u64,
    },
}

#[derive(Clone)]
pub struct Function {
    pub name: String,
    /// As the GPU's image declares it.
    pub gpu: Kernel,
    /// The twin's entry point and parameters.
    twin: Option<(usize, Signature)>,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

impl Module {
    pub fn load(image: &[u8]) -> Option<Self> {
        let gpu = Image::parse(&Member::bare(image)).ok()?.symbols;
        if SETTINGS.own["twins"] == "0" {
            return Some(Self {
                gpu,
                body: Body::Inert { image: image.into(), base: lay_out(image) },
            });
        }
        let containers =
            find_containers(&SETTINGS.images).into_iter().map(|it| members(it).unwrap());
        let mut own =
            containers.filter(|members| members.iter().any(|member| *member.bytes == *image));
        let twin =
            own.find(|members| members[0].identify().unwrap().0 == Format::Elf)?.swap_remove(0);
        let (library, symbols) = (open(&twin.bytes), Image::parse(&twin).unwrap().symbols);
        Some(Self { gpu, body: Body::Twin { library, symbols } })
    }

    pub fn function(&self, name: &str) -> Option<Function> {
        let twin = match &self.body {
            Body::Twin { symbols, .. } => {
                Some((self.address(name)? as usize, symbols.kernels.get(name)?.signature.clone()?))
            }
            Body::Inert { .. } => None,
        };
        Some(Function { name: name.to_owned(), gpu: self.gpu.kernels.get(name)?.clone(), twin })
    }

    /// The address and size of a global.
    pub fn global(&self, name: &str) -> Option<(u64, u64)> {
        Some((self.address(name)?, self.gpu.globals.get(name)?.size))
    }

    fn address(&self, name: &str) -> Option<u64> {
        match &self.body {
            // SAFETY: the library is never closed.
            Body::Twin { library, .. } => Some(unsafe {
                libc::dlsym(*library as *mut c_void, CString::new(name).unwrap().as_ptr()) as u64
            }),
            Body::Inert { image, base } => {
                Some(base + parse(image).symbol_by_name(name)?.address())
            }
        }
    }
}

fn parse(image: &[u8]) -> ElfFile64<'_, Endianness> {
    ElfFile64::parse(image).unwrap()
}

/// Gives the address of memory, never freed, that holds the image's segments.
fn lay_out(image: &[u8]) -> u64 {
    let file = parse(image);
    let end = file.segments().map(|segment| segment.address() + segment.size()).max().unwrap();
    let memory = vec![0; end as usize].leak();
    for segment in file.segments() {
        let bytes = segment.data().unwrap();
        memory[segment.address() as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    memory.as_mut_ptr() as u64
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

    /// `segment` has the arguments as the GPU takes them. `shape` is the grid and then the block.
    pub fn run(&self, segment: &[u8], shape: [u32; 6], shared_bytes: u32) {
        let Some((entry, signature)) = &self.twin else {
            return eprintln!("dispatch of {} groups of {} threads", shape[0], shape[3]);
        };
        let mut arguments = vec![Line([0; 64]); signature.packed_size() as usize / 64 + 1];
        for (gpu, cpu) in self.signature().parameters().iter().zip(signature.parameters()) {
            assert_eq!(gpu.size, cpu.size);
            let bytes = &segment[gpu.offset as usize..][..gpu.size as usize];
            (cpu.offset as usize..)
                .zip(bytes)
                .for_each(|(at, &byte)| arguments[at / 64].0[at % 64] = byte);
        }
        type Entry = extern "C" fn(*const Line, *const u32, *mut Line, u64, u64);
        let mut shared = vec![Line([0xA5; 64]); shared_bytes as usize / 64 + 1];
        let blocks = shape[..3].iter().copied().map(u64::from).product();
        // SAFETY: the kernel header gives every kernel this signature.
        let entry = unsafe { std::mem::transmute::<usize, Entry>(*entry) };
        entry(arguments.as_ptr(), shape.as_ptr(), shared.as_mut_ptr(), 0, blocks);
    }
}
