//! The worker's side of a device: it sends the commands, and copies the data.

mod arena;
mod completion;
mod kernels;
mod remote;
mod staging;
mod timeline;
mod timer;
mod transfer;

pub use kernels::{KernelTotals, KernelUse};
pub use remote::{Closed, Remote};
pub use timer::CopyTiming;
