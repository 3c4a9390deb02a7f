//! Loads and calls a guest's native code, and copies within the CPU device's memory.
//!
//! No check can make that code sound, because it may do anything to this process. Running it is
//! acceptable only because the process is jailed, serves one run, and is not trusted by the agent.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr;

use anyhow::anyhow;
use libloading::os::unix as dl;
use offhost_abi::{DeviceAddress, limits};
use offhost_core::Dispatch;

pub struct Library {
    library: Option<dl::Library>,
    /// The loader identifies a library by its path, `/proc/self/fd/N`. The file stays open while
    /// the library is loaded, so that no other image gets the same path.
    file: ManuallyDrop<File>,
}

impl Library {
    pub fn load(image: File) -> anyhow::Result<Self> {
        let path = path_of(&image);
        // Without deep binding, an image's global `step` or `gamma` would be libc's function.
        let flags = dl::RTLD_NOW | dl::RTLD_LOCAL | libc::RTLD_DEEPBIND;
        // SAFETY: this runs the image's constructors, which are untrusted native code. The jail
        // contains them, as the module's comment explains.
        let library = unsafe { dl::Library::open(Some(&path), flags) };
        let library = library.map_err(|error| explain(error, &path))?;
        Ok(Self { library: Some(library), file: ManuallyDrop::new(image) })
    }

    /// What the loader has added to the addresses in the image.
    pub fn base_address(&self) -> u64 {
        extern "C" fn visit(
            library: *mut libc::dl_phdr_info,
            _: usize,
            wanted: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader passes a valid record with a name, and `base_address` its own pair.
            unsafe {
                let (path, base) = &mut *wanted.cast::<(String, u64)>();
                if CStr::from_ptr((*library).dlpi_name).to_bytes() == path.as_bytes() {
                    *base = (*library).dlpi_addr;
                }
            }
            0
        }
        let mut wanted = (path_of(&self.file), 0_u64);
        // SAFETY: `visit` gets the pointer that it expects.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut wanted).cast()) };
        wanted.1
    }

    pub fn address(&self, name: &str) -> anyhow::Result<DeviceAddress> {
        let library = self.library.as_ref().expect("it is loaded until dropped");
        // SAFETY: the symbol is taken as an address, and not read.
        let symbol = unsafe { library.get::<*mut u8>(name) };
        let symbol = symbol.map_err(|error| explain(error, &path_of(&self.file)))?;
        Ok(symbol.into_raw().expose_provenance() as u64)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        self.library = None;
        // C++ images often cannot be unloaded. The file is then leaked, to keep its path reserved.
        //
        // SAFETY: with `RTLD_NOLOAD` no code runs. The file is not used after it is dropped.
        unsafe {
            if dl::Library::open(Some(path_of(&self.file)), dl::RTLD_LAZY | libc::RTLD_NOLOAD)
                .is_err()
            {
                ManuallyDrop::drop(&mut self.file);
            }
        }
    }
}

fn path_of(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn explain(error: libloading::Error, path: &str) -> anyhow::Error {
    let cause = anyhow::Error::new(error).root_cause().to_string();
    anyhow!(
        "the loader refused the image: {}",
        cause.trim_start_matches(path).trim_start_matches(": ")
    )
}

/// An exported function.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Function(usize);

const REGISTER_WORDS: usize = 6;

/// When passed by value, this struct lies on the stack exactly where the seventh and later
/// arguments would.
#[repr(C)]
struct StackWords([u64; limits::UNLISTED_ARGUMENTS - REGISTER_WORDS]);

type WithRegisters = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64);
type WithStack = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, StackWords);
type WithBlocks = unsafe extern "C" fn(*const CacheLine, *const Shape, *mut CacheLine, u64, u64);

impl Function {
    /// # Safety
    ///
    /// `address` must be a function of a [`Library`] that stays loaded for as long as this value,
    /// or any copy of it, is called.
    pub unsafe fn at(address: DeviceAddress) -> Self {
        Self(address as usize)
    }

    pub fn call_with_words(self, arguments: &[u8]) {
        let mut words = arguments.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let [a, b, c, d, e, f] = std::array::from_fn(|_| words.next().unwrap_or(0));
        // SAFETY: the contract of `at` makes this a loaded function. In the System V convention, a
        // callee ignores surplus arguments. The jail contains whatever it then does.
        unsafe {
            if words.len() == 0 {
                std::mem::transmute::<*const (), WithRegisters>(self.code())(a, b, c, d, e, f);
            } else {
                let rest = StackWords(std::array::from_fn(|_| words.next().unwrap_or(0)));
                std::mem::transmute::<*const (), WithStack>(self.code())(a, b, c, d, e, f, rest);
            }
        }
    }

    fn code(self) -> *const () {
        ptr::with_exposed_provenance(self.0)
    }
}

/// One cache line of bytes, which is aligned enough for any vector type.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// `oh_shape` in `offhost_kernel.h`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Shape {
    grid: [u32; 3],
    block: [u32; 3],
}

/// One launch of a kernel that was written with the kernel header.
#[derive(Clone, Default)]
pub struct Grid {
    function: Function,
    shape: Shape,
    shared_bytes: u32,
    arguments: Vec<CacheLine>,
}

impl Grid {
    /// A row of `count` blocks, with no arguments.
    pub fn of_numbers(function: Function, count: u32) -> Self {
        Self { function, shape: Shape { grid: [count, 1, 1], block: [1; 3] }, ..Self::default() }
    }

    pub fn prepare(&mut self, function: Function, dispatch: Dispatch<'_>) {
        self.function = function;
        self.shape = Shape { grid: dispatch.grid, block: dispatch.block };
        self.shared_bytes = dispatch.shared_bytes;
        self.arguments.clear();
        self.arguments.extend(dispatch.arguments.chunks(size_of::<CacheLine>()).map(|bytes| {
            let mut line = CacheLine([0; _]);
            line.0[..bytes.len()].copy_from_slice(bytes);
            line
        }));
    }

    pub fn blocks(&self) -> u64 {
        self.shape.grid.iter().copied().map(u64::from).product()
    }

    /// Runs some of the blocks on this thread.
    pub fn run(&self, blocks: Range<u64>) {
        thread_local!(static SHARED: RefCell<Vec<CacheLine>> = const { RefCell::new(Vec::new()) });
        SHARED.with_borrow_mut(|shared| {
            let lines = (self.shared_bytes as usize).div_ceil(size_of::<CacheLine>());
            shared.resize(lines.max(shared.len()), CacheLine([0; _]));
            // SAFETY: the contract of `Function::at` makes this a loaded function, its descriptor
            // declares this signature, and the pointers outlive the call. The jail contains
            // whatever it then does.
            unsafe {
                let entry = std::mem::transmute::<*const (), WithBlocks>(self.function.code());
                let arguments = self.arguments.as_ptr();
                entry(arguments, &self.shape, shared.as_mut_ptr(), blocks.start, blocks.end);
            }
        });
    }
}

/// # Safety
///
/// `variable` must be the address of a loaded image's [`offhost_image::THREAD_POOL`].
pub unsafe fn lend_pool(variable: DeviceAddress, run: extern "C" fn(Function, u32)) {
    // SAFETY: the caller vouches for the variable. An image that lies about its type harms only
    // this jailed process, as its own code could anyway.
    unsafe { pointer(variable).cast::<extern "C" fn(Function, u32)>().write_unaligned(run) };
}

fn pointer(address: DeviceAddress) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}

/// # Safety
///
/// Both ranges must be mapped, and no Rust reference may point into them.
pub unsafe fn copy(destination: DeviceAddress, source: DeviceAddress, length: u64) {
    // SAFETY: the caller vouches for the ranges, and `copy_from` allows them to overlap.
    unsafe { pointer(destination).copy_from(pointer(source), length as usize) }
}

/// # Safety
///
/// The range must be mapped, and no Rust reference may point into it.
pub unsafe fn fill(destination: DeviceAddress, byte: u8, length: u64) {
    // SAFETY: the caller vouches for the range.
    unsafe { pointer(destination).write_bytes(byte, length as usize) }
}
