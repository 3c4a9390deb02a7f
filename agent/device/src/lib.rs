//! Devices, each in a jailed process of its own.
//!
//! The agent starts a [`Standby`] and opens it into a [`Remote`], which is the core's `Device`. The
//! process runs [`serve`], and only it loads a vendor's driver or a guest's native code. The two
//! share a channel, and the agent trusts nothing that it reads there.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("offhost's devices need Linux on x86-64");

#[macro_use]
extern crate offhost_core;

mod agent;
mod channel;
pub mod children;
mod description;
mod launches;
mod nodes;
mod process;
mod protocol;
mod shared;
mod threads;
pub mod tracer;
mod waiting;

pub use agent::{
    Closed, CopyTiming, KernelTotals, KernelUse, Lease, Remote, STOPPED, Settings, Standby, Watch,
    list,
};
pub use description::{Description, DeviceId, Family, machine_memory};
pub use process::{ROLE, serve};
pub use protocol::{JailPolicy, WEAK_JAIL_FLAG};
