//! The agent's side of a device.

mod arena;
mod child;
mod diagnostics;
mod discovery;
mod host_memory;
mod kernels;
mod link;
mod remote;
mod timeline;
mod timer;
mod transfer;

use std::os::fd::BorrowedFd;
use std::sync::Arc;

pub use discovery::list;
pub use kernels::{KernelTotals, KernelUse};
use link::Link;
pub use link::STOPPED;
use offhost_core::{Budget, Error, Result};
pub use remote::{Closed, Remote};
pub use timer::CopyTiming;

use crate::protocol::{JailPolicy, Started, Task};
use crate::{Description, DeviceId};

/// Looks after a run while its thread waits for a device.
pub trait Watch: Send + Sync {
    /// Called every few milliseconds of a wait. Says whether to go on waiting.
    fn tick(&self) -> bool;
}

impl<F: Fn() -> bool + Send + Sync> Watch for F {
    fn tick(&self) -> bool {
        self()
    }
}

/// Something that is kept until a process is gone, and so has given its memory back.
pub type Lease = Arc<dyn Send + Sync>;

/// What a run brings to a device.
pub struct Settings<'a> {
    /// The run's share of device memory, a positive multiple of 256.
    pub memory_bytes: u64,
    /// The run's memory in the agent.
    pub budget: Budget,
    /// The cores on which CPU kernels may run.
    pub cores: u32,
    /// Whether to time kernels even where that slows launches down.
    pub time_kernels: bool,
    /// Which copies to time.
    pub time_copies: CopyTiming,
    /// Where kernels' standard output and standard error go.
    pub output: [BorrowedFd<'a>; 2],
    /// What to consult while waiting.
    pub watch: Arc<dyn Watch>,
}

/// A jailed process with its driver started, which no run has used.
pub struct Standby {
    link: Link,
    started: Started,
}

impl Standby {
    /// Starts a process for a device, and waits until it is ready.
    pub fn start(id: DeviceId, jail: JailPolicy, watch: Arc<dyn Watch>) -> Result<Self> {
        let started = discovery::locate(id, jail, &watch)
            .and_then(|location| Link::start(id.family, Task::Serve(id, location), jail, watch));
        let (link, started) = started.map_err(|error| unavailable(id, &error))?;
        Ok(Self { link, started })
    }

    /// Keeps `lease` for as long as the process lasts.
    pub fn keep(&mut self, lease: Lease) {
        self.link.child.lease = Some(lease);
    }

    /// The device.
    pub fn description(&self) -> &Description {
        &self.started.description
    }

    /// Whether the process is still there.
    pub fn is_alive(&mut self) -> bool {
        self.link.check_process().is_ok()
    }

    /// Gives the process to a run.
    pub fn open(self, settings: Settings<'_>) -> Result<Remote> {
        let id = self.description().id;
        Remote::open(self.link, self.started, settings).map_err(|error| unavailable(id, &error))
    }
}

fn unavailable(id: DeviceId, cause: &Error) -> Error {
    error!(DeviceUnavailable, "cannot start device {id}: {cause}")
}
