//! Write offhost guests in safe Rust.
//!
//! A guest opens a [`Device`], loads a [`Program`] and launches its [`Kernel`]s. Data gets there in
//! a [`Clause`], which says what to copy, as in OpenMP: [`to`], [`from`], [`to_from`] or [`alloc`].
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
//! // A clause as an argument is mapped for that launch.
//! saxpy.launch(grid, (1000_u32, 2.0_f32, to("x", &x), to_from("y", &mut y)))?;
//!
//! // A mapping keeps data on the device for as long as it lives. It borrows the data, or owns it.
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
//! A struct with pointers derives [`Mappable`], and holds them as [`Array`]s. [`Buffer`] is device
//! memory that the guest has no copy of. A service answers [`Request`]s.
//!
//! Build for `wasm32-wasip1`, and run with `offhost run`.

mod array;
mod buffer;
mod clause;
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

/// The container that `offhost_build::Kernels::embed` made from the source with this name.
#[macro_export]
macro_rules! include_kernels {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".offload"))
    };
}
