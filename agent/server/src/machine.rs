//! The machine's devices, memory and folders, which runs share.

use std::path::Path;
use std::sync::Arc;

use offhost_api::{DeviceId, Family};
use rustix::process::{Resource, Rlimit};

use crate::MachineSettings;
use crate::admission::Capacity;
use crate::folders::Roots;
use crate::warm::Warmer;

pub struct Machine {
    pub capacity: Arc<Capacity>,
    pub roots: Roots,
    /// Why a back end has no device.
    pub unavailable: Vec<(Family, String)>,
    /// In the order of the capacity's devices.
    warmers: Vec<Arc<Warmer>>,
}

/// Each run needs about a dozen files, and the usual soft limit is 1024.
pub fn allow_many_files() -> std::io::Result<()> {
    let most = rustix::process::getrlimit(Resource::Nofile).maximum;
    Ok(rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?)
}

impl Machine {
    /// Finds the devices, and starts to keep processes ready for them.
    pub fn start(settings: &MachineSettings, state: &Path) -> anyhow::Result<Self> {
        let roots = Roots::open(&settings.roots, state)?;
        let (mut warmers, mut unavailable) = (Vec::new(), Vec::new());
        for family in Family::ALL {
            // A simulated kernel takes far longer than the simulator's start.
            let warm = if family == Family::Sim { 0 } else { settings.warm };
            match offhost_sandbox::list_devices(family, settings.jail) {
                Ok(found) => {
                    for description in found {
                        warmers.push(Warmer::start(description, settings.jail, warm)?);
                    }
                }
                Err(error) if family == Family::Cpu => return Err(error),
                Err(error) => unavailable.push((family, format!("{error:#}"))),
            }
        }
        let capacity = Arc::new(Capacity {
            runs: settings.max_runs,
            memory: settings.memory.0,
            devices: warmers.iter().map(|warmer| warmer.capacity()).collect(),
            roots: roots.listed.clone(),
        });
        Ok(Self { capacity, roots, unavailable, warmers })
    }

    /// The warmers of some devices, each once and always in the same order.
    pub fn warmers_of(&self, ids: &[DeviceId]) -> impl Iterator<Item = &Warmer> {
        self.warmers.iter().map(|it| &**it).filter(|it| ids.contains(&it.description.id))
    }

    /// How many processes are ready for each device of the capacity.
    pub fn warm_processes(&self) -> Vec<u64> {
        self.warmers.iter().map(|warmer| warmer.ready() as u64).collect()
    }
}
