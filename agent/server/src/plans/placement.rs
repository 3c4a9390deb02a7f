//! Keeps a deployment off the devices for which its module has no image.

use offhost_api::{Definition, DeviceId, Kind};

use super::{Plan, Planner};
use crate::Result;
use crate::admission::{Need, Presence};

/// What a job or an instance would reserve if its module suited every device.
pub(super) fn need_of(definition: &Definition) -> Need {
    Need {
        runs: 1,
        memory: definition.limits.memory.0,
        device_memory: definition.limits.device_memory.0,
        devices: definition.devices.clone(),
        presence: match definition.kind {
            Kind::Service => Presence::Resident,
            Kind::Job => presence_at_work(definition),
        },
    }
}

/// How a job, or a service while it answers a request, uses its devices.
pub fn presence_at_work(definition: &Definition) -> Presence {
    if definition.exclusive { Presence::Exclusive } else { Presence::Shared }
}

impl Planner {
    /// What a job or an instance reserves.
    pub fn need(&self, plan: &Plan) -> Need {
        let mut need = need_of(plan.definition());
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

    /// Lists each device, and whether the module has an image for it. A module that cannot be read
    /// counts as suitable, so that its run reports the real error.
    fn suitability<'a>(&self, plan: &'a Plan) -> &'a [(DeviceId, bool)] {
        plan.suitability.get_or_init(|| {
            let describe = || self.compiler.describe(&self.read_module(plan).ok()?).ok();
            let facts = plan.guest.get().map(|guest| guest.facts.clone()).or_else(describe);
            let devices = self.machine.pools().map(|pool| &pool.description);
            devices.map(|it| (it.id, facts.as_ref().is_none_or(|facts| facts.suits(it)))).collect()
        })
    }
}
