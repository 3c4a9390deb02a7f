//! What a run needs, and what a machine has.

use std::sync::Arc;

use offhost_api::{Description, DeviceChoice, DeviceId, FolderGrant, Name};
use offhost_sandbox::Facts;
use serde::{Deserialize, Serialize};

use crate::Root;

/// The runs of one owner and one deployment, which keep their order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    pub owner: Name,
    pub deployment: Name,
}

/// How a reservation uses its devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It only keeps memory there, and for as long as it likes: a service between requests.
    Resident,
    /// It works there.
    Shared,
    /// It works there alone.
    Exclusive,
}

#[derive(Clone)]
pub struct Need {
    pub runs: u64,
    pub memory: u64,
    /// On each device.
    pub device_memory: u64,
    pub devices: Vec<Wish>,
    pub presence: Presence,
    pub folders: Vec<FolderGrant>,
    /// The only node that will do.
    pub node: Option<Name>,
}

impl Need {
    /// The same, once its devices have been chosen.
    pub fn on(self, devices: &[DeviceId]) -> Self {
        Self { devices: devices.iter().map(|&id| DeviceChoice::from(id).into()).collect(), ..self }
    }

    /// A turn to work on devices where the memory is reserved already.
    pub fn turn(presence: Presence, node: Option<Name>, devices: &[DeviceId]) -> Self {
        let (runs, memory, device_memory, folders) = (0, 0, 0, Vec::new());
        Self { runs, memory, device_memory, devices: Vec::new(), presence, folders, node }
            .on(devices)
    }
}

/// One device that a run needs.
#[derive(Clone)]
pub struct Wish {
    pub choice: DeviceChoice,
    /// The module, if the device must be one for which that has an image.
    pub module: Option<Arc<Facts>>,
}

impl Wish {
    /// How far down the preferences a device comes, if it will do.
    pub fn rank(&self, device: &Description) -> Option<usize> {
        let has_image = || self.module.as_ref().is_none_or(|module| module.suits(device));
        self.choice.rank(device.id).filter(|_| has_image())
    }
}

impl From<DeviceChoice> for Wish {
    fn from(choice: DeviceChoice) -> Self {
        Self { choice, module: None }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Capacity {
    pub runs: u64,
    /// For guests and the CPU device together.
    pub memory: u64,
    pub devices: Vec<DeviceCapacity>,
    /// The folders under which runs may be granted one.
    pub roots: Vec<Root>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceCapacity {
    pub description: Description,
    /// The device's memory, less that of its warm processes.
    pub memory: u64,
}

impl Capacity {
    pub fn has(&self, wish: &Wish) -> bool {
        self.devices.iter().any(|device| wish.rank(&device.description).is_some())
    }

    pub fn allows(&self, grant: &FolderGrant) -> bool {
        Root::allowing(&self.roots, &grant.folder()).is_ok()
    }
}
