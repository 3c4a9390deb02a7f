//! What a run is given. Nothing else reaches the guest.

use std::path::PathBuf;
use std::time::Duration;

use offhost_device::DeviceId;
use serde::{Deserialize, Serialize};

/// The description of a run, apart from its module.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSpec {
    /// The guest's command line, starting with its own name.
    pub arguments: Vec<String>,
    /// Its environment variables.
    pub environment: Vec<(String, String)>,
    /// The folders that it may use.
    pub folders: Vec<Folder>,
    /// The devices that it may open, in the order in which it sees them.
    pub devices: Vec<DeviceId>,
    /// What it may consume.
    pub limits: Limits,
    /// Whether to time kernels even on devices where that slows launches down.
    pub time_kernels: bool,
}

/// A host folder that the guest may use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Folder {
    /// Where it is.
    pub host: PathBuf,
    /// Where the guest sees it.
    pub guest: String,
    /// Whether the guest can only read it.
    pub read_only: bool,
}

/// A run's limits. `None` stands for all that there is.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    /// The time from the guest's first instruction.
    pub timeout: Option<Duration>,
    /// The guest's own memory.
    pub memory_bytes: Option<u64>,
    /// Its memory on each device.
    pub device_memory_bytes: Option<u64>,
    /// The cores that its CPU kernels run on.
    pub cores: Option<u32>,
}

/// What the user calls each limit, so that a message can say what to raise.
#[derive(Clone, Copy, Debug)]
pub struct SettingNames {
    /// For [`Limits::timeout`].
    pub timeout: &'static str,
    /// For [`Limits::memory_bytes`].
    pub memory: &'static str,
    /// For [`Limits::device_memory_bytes`].
    pub device_memory: &'static str,
}
