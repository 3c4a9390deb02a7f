//! Works out what a plan's runs need, and keeps them off devices for which their module has no image.

use std::sync::Arc;

use offhost_api::DeviceChoice;

use super::{Loader, Plan};
use crate::Settings;
use crate::admission::{Admission, Need, Wish};
use crate::machine::Machine;
use crate::storage::Storage;

pub struct Planner {
    pub settings: Arc<Settings>,
    pub storage: Arc<Storage>,
    pub admission: Arc<Admission>,
    pub loader: Arc<Loader>,
    /// An agent with a pool uses none of its own.
    pub machine: Option<Arc<Machine>>,
}

impl Planner {
    /// What a job or an instance reserves.
    pub fn need(&self, plan: &Plan) -> Need {
        let definition = plan.definition();
        let wish = |choice: &DeviceChoice| {
            let picky = self.wish_with_image(plan, choice);
            // With no suitable device, the guest may yet load an image from a file, or else report
            // that it has none. In a pool it is worth waiting for one.
            let can_wait = self.machine.is_none() && !plan.may_have_other_images();
            if can_wait || self.is_offered(&picky) { picky } else { choice.clone().into() }
        };
        Need {
            devices: definition.devices.iter().map(wish).collect(),
            ..super::need_of(definition)
        }
    }

    pub(super) fn wish_with_image(&self, plan: &Plan, choice: &DeviceChoice) -> Wish {
        Wish { choice: choice.clone(), module: self.loader.facts(plan) }
    }

    pub(super) fn is_offered(&self, wish: &Wish) -> bool {
        self.admission.capacities().iter().any(|capacity| capacity.has(wish))
    }
}
