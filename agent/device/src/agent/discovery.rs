//! Finds the machine's devices, and where each GPU is.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use offhost_core::Result;

use super::startup;
use crate::link::Watch;
use crate::protocol::{Listed, Location, Task};
use crate::{Description, DeviceId, Family, JailPolicy, nodes};

/// What the latest listing found. A driver can take a second to list its GPUs, so it is asked once.
fn locations() -> MutexGuard<'static, BTreeMap<DeviceId, Option<Location>>> {
    static LOCATIONS: Mutex<BTreeMap<DeviceId, Option<Location>>> = Mutex::new(BTreeMap::new());
    LOCATIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Asks a short-lived process for a back end's devices. An error says why there are none.
///
/// That process may open every GPU, and nothing of a guest's ever reaches it.
pub fn list(family: Family, jail: JailPolicy, watch: Watch) -> Result<Vec<Description>> {
    let (_, _, listed) = startup::start::<Vec<Listed>>(family, Task::List, jail, watch)?;
    locations()
        .extend(listed.iter().map(|device| (device.description.id, device.location.clone())));
    Ok(listed.into_iter().map(|device| device.description).collect())
}

/// Where a GPU is, if the machine has others from which its jail must keep it.
pub fn locate(id: DeviceId, jail: JailPolicy, watch: &Watch) -> Result<Option<Location>> {
    if nodes::of_all_gpus(id.family).len() <= 1 {
        return Ok(None);
    }
    if !locations().contains_key(&id) {
        let count = list(id.family, jail, Arc::clone(watch))?.len();
        require!(
            usize::from(id.ordinal) < count,
            DeviceUnavailable,
            "the driver has {count} devices, numbered from 0"
        );
    }
    Ok(locations().get(&id).cloned().flatten())
}
