//! The agent's side of a device: it starts, limits and kills the process.

mod child;
mod diagnostics;
mod discovery;
mod host_memory;
mod standby;
mod startup;

pub use child::{DeviceProcess, Lease};
pub use discovery::list;
pub use host_memory::ProcessMemory;
pub use standby::{Handover, Opening, Standby};
