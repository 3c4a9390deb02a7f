//! Write offhost guests in safe Rust.
//!
//! A guest opens a [`Device`], loads its kernels and launches them. [`include_bindings!`] gives
//! each kernel a method whose parameters have the kernel's own types. Data reaches the device in a
//! [`Clause`], which says what to copy, as in OpenMP: [`to`], [`from`], [`to_from`] or [`alloc`].
//!
//! A kernel from another compiler has no bindings. Load it as a [`Program`], and pass its
//! [`Kernel`] a tuple. The number and sizes of those arguments are checked at each launch.
//!
//! ```no_run
//! use offhost_guest::{Device, Grid, to, to_from};
//!
//! # fn main() -> offhost_guest::Result<()> {
//! # let image = &[];
//! let device = Device::open(0)?;
//! let saxpy = device.load(image)?.kernel("saxpy")?;
//! let (x, mut y) = (vec![1.0_f32; 1000], vec![2.0_f32; 1000]);
//! let grid = Grid::covering(1000);
//!
//! // A clause that is passed as an argument is mapped for that launch only.
//! saxpy.launch(grid, (1000_u32, 2.0_f32, to("x", &x), to_from("y", &mut y)))?;
//!
//! // A mapping keeps data on the device until it is dropped. It can borrow the data or own it.
//! let x = device.map(to("x", &x))?;
//! let y = device.map(to_from("y", y))?;
//! for _ in 0..100 {
//!     saxpy.launch(grid, (1000_u32, 2.0_f32, &x, &y))?;
//! }
//! let y: Vec<f32> = y.unmap()?;
//! # Ok(())
//! # }
//! ```
//!
//! A struct with pointers derives [`Mappable`], and holds them as [`Array`]s. A [`Buffer`] is
//! device memory that the guest has no copy of. A service answers [`Request`]s.
//!
//! Build for `wasm32-wasip1`, and run with `offhost run`.

mod array;
mod buffer;
mod clause;
mod connection;
mod data;
mod device;
mod error;
mod launch;
mod list;
mod mapped;
mod program;
mod queue;
mod service;
pub mod sys;
mod typed;

pub use array::Array;
pub use buffer::Buffer;
pub use clause::{Clause, Clauses, alloc, from, to, to_from};
pub use data::{Borrowed, Data, DataMut, Mappable};
pub use device::{Description, Device};
pub use error::{Error, Result};
pub use launch::{Argument, Arguments, Grid, Kernel};
pub use list::Visitor;
pub use mapped::Mapped;
pub use offhost_abi::{DeviceAddress, DeviceKind, MappingInfo, ParameterInfo, Relation, Status};
pub use offhost_derive::Mappable;
pub use program::Program;
pub use queue::{Event, Queue};
pub use service::Request;
pub use typed::{Holds, KernelTable, Pointer, PointerTo};

/// This crate's `src` folder.
#[cfg(feature = "sources")]
pub static SOURCES: include_dir::Dir<'_> = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");

/// Includes the bindings that `offhost_build::Kernels::embed` generated for the source of this
/// name.
///
/// They define a Rust struct for each C struct that the kernels take, and the type `Kernels`. That
/// has `load(&device)`, `on(&queue)`, `program()`, and a method that launches each kernel. For
/// `OH_KERNEL(saxpy, (uint32_t, n), (float, a), (const float *, x), (float *, y))`, a guest writes:
///
/// ```text
/// mod kernels {
///     offhost_guest::include_bindings!("kernels");
/// }
///
/// let kernels = kernels::Kernels::load(&device)?;
/// kernels.saxpy(Grid::covering(n), n as u32, 2.0, to("x", &x), to_from("y", &mut y))?;
/// ```
#[macro_export]
macro_rules! include_bindings {
    ($name:literal) => {
        include!(concat!(env!("OUT_DIR"), "/", $name, ".offload.rs"));
    };
}

/// Includes the container that `offhost_build::Kernels::embed` compiled from the source of this
/// name.
#[macro_export]
macro_rules! include_kernels {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".offload"))
    };
}
