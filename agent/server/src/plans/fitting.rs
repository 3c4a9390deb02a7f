//! The checks that some machine could run a revision.

use std::collections::BTreeSet;
use std::sync::Arc;

use offhost_api::{Definition, Size};

use super::{Plan, Planner, need_of};
use crate::Result;
use crate::admission::{Capacity, Load};

impl Planner {
    /// A pool with no nodes refuses nothing, as its jobs wait for some.
    pub fn check_machines(&self, definition: &Definition) -> Result<()> {
        let mut fitting = self.admission.capacities();
        if fitting.is_empty() {
            return Ok(());
        }
        for (index, grant) in definition.folders.iter().enumerate() {
            let field = format!("folders[{index}]");
            if let Some(machine) = &self.machine {
                machine.roots.grant(grant).map_err(|problem| problem.at(&field))?;
            }
            fitting.retain(|capacity| capacity.allows(grant));
            require!(!fitting.is_empty(), at field, Unusable, "no node's --allow-dir allows `{grant}`");
        }

        let need = need_of(definition);
        for (index, wish) in need.devices.iter().enumerate() {
            let (whole, place) = match &self.machine {
                Some(_) => ("agent", ""),
                None if index == 0 && need.folders.is_empty() => ("pool", ""),
                None => ("pool", " on a node that has the rest"),
            };
            require!(
                fitting.iter().any(|capacity| capacity.has(wish)),
                at format!("devices[{index}]"),
                Unusable,
                "the {whole} has no device `{}`{place}, only {}",
                wish.choice,
                self.list_devices(&fitting)
            );
            fitting.retain(|capacity| capacity.has(wish));
        }

        let (memory, device_memory) = (definition.limits.memory, definition.limits.device_memory);
        let total = Size(fitting.iter().map(|capacity| capacity.memory).max().unwrap_or(0));
        let whose =
            if self.machine.is_some() { "the agent's" } else { "the largest suitable node's" };
        require!(memory <= total, at "limits.memory", Unusable, "{memory} is more than {whose} --memory of {total}");
        require!(
            fitting.iter().any(|capacity| Load::none(capacity).place(capacity, &need).is_some()),
            at "limits.device_memory",
            Unusable,
            "{device_memory} does not fit on each of its devices; a GPU also holds a context for the run and for each of --warm, and the CPU shares {whose} --memory of {total} with the guest's {memory}"
        );
        Ok(())
    }

    /// Each device once, and why the agent's own machine has none of a kind.
    fn list_devices(&self, capacities: &[Arc<Capacity>]) -> String {
        let (mut seen, devices) = (BTreeSet::new(), capacities.iter().flat_map(|it| &it.devices));
        let ids = devices.map(|device| device.description.id.to_string());
        let present: Vec<_> = ids.filter(|id| seen.insert(id.clone())).collect();
        let absent = self.machine.iter().flat_map(|machine| &machine.unavailable);
        present.join(", ")
            + &absent.map(|(family, why)| format!("; {family}: {why}")).collect::<String>()
    }

    /// Refuses a module that could load no kernel on one of its devices.
    pub(super) fn check_images(&self, plan: &Plan) -> Result<()> {
        if plan.may_have_other_images() || self.admission.capacities().is_empty() {
            return Ok(());
        }
        for (index, choice) in plan.definition().devices.iter().enumerate() {
            require!(
                self.is_offered(&self.wish_with_image(plan, choice)),
                at format!("devices[{index}]"),
                Unusable,
                "the module has no image for `{choice}`; `offhost inspect` lists those that it has"
            );
        }
        Ok(())
    }
}
