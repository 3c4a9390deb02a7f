//! Keeps a deployment off the devices for which its module has no image.

use offhost_device::{Description, DeviceId};
use offhost_image::Architecture;
use offhost_sandbox::Contents;

use super::Plan;
use crate::admission::{Need, Presence};
use crate::model::{Definition, Kind};
use crate::{Agent, Result};

/// A module with more containers than this is not searched, since each may have to be unpacked.
const MAX_CONTAINERS: usize = 64;

impl Definition {
    /// What a job or an instance would reserve if its module suited every device.
    pub(super) fn need(&self) -> Need {
        Need {
            runs: 1,
            memory: self.limits.memory.0,
            device_memory: self.limits.device_memory.0,
            devices: self.devices.clone(),
            presence: if self.kind == Kind::Service {
                Presence::Resident
            } else {
                self.presence_at_work()
            },
        }
    }

    pub(crate) fn presence_at_work(&self) -> Presence {
        if self.exclusive { Presence::Exclusive } else { Presence::Shared }
    }
}

impl Agent {
    /// What a job or an instance reserves.
    pub fn need(&self, plan: &Plan) -> Need {
        let mut need = plan.definition().need();
        for choice in &mut need.devices {
            if let Some(narrowed) = choice.narrow(self.suitability(plan)) {
                *choice = narrowed;
            }
        }
        need
    }

    /// Refuses a module that could load no kernel on one of its devices.
    pub(super) fn check_images(&self, plan: &Plan) -> Result<()> {
        let definition = plan.definition();
        let may_have_other_images = definition.has_files() || !definition.folders.is_empty();
        for (index, choice) in definition.devices.iter().enumerate() {
            require!(
                may_have_other_images || choice.narrow(self.suitability(plan)).is_some(),
                at format!("devices[{index}]"),
                Unusable,
                "the module has no image for `{choice}`; `offhost inspect` lists those that it has"
            );
        }
        Ok(())
    }

    /// Each device, and whether the module suits it. One with no images at all suits every device.
    fn suitability<'a>(&self, plan: &'a Plan) -> &'a [(DeviceId, bool)] {
        plan.suitability.get_or_init(|| {
            let wasm =
                std::fs::read(self.layout.blob(&plan.definition().module)).unwrap_or_default();
            let containers = Contents::read(&wasm).unwrap_or_default().containers;
            let has_image_for = |architecture: Architecture| {
                containers
                    .iter()
                    .any(|container| offhost_image::select(container, architecture).is_ok())
            };
            let suits = |device: &Description| {
                !(1..=MAX_CONTAINERS).contains(&containers.len())
                    || device.instruction_set().is_ok_and(has_image_for)
            };
            let devices = self.devices.iter().map(|pool| &pool.description);
            devices.map(|device| (device.id, suits(device))).collect()
        })
    }
}
