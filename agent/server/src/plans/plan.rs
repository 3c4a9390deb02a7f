//! A revision as its runs use it.

use std::sync::{Arc, OnceLock};

use offhost_api::{Definition, Digest, Kind, Name, Revision, Run, RunId, RunKind};
use offhost_sandbox::{Facts, Guest, Worker};
use parking_lot::Mutex;

use crate::admission::{Need, Presence};

pub struct Plan {
    pub deployment: Name,
    pub revision: Revision,
    /// After a restart, the first run that needs the module loads it.
    pub(super) guest: OnceLock<Guest>,
    /// Held while the module is being loaded.
    pub(super) compiling: Mutex<()>,
    pub(super) facts: OnceLock<Option<Arc<Facts>>>,
    digest: OnceLock<Digest>,
    /// Workers that were started ahead, and wait for a run.
    pub(super) spare_workers: Mutex<Vec<Worker>>,
}

impl Plan {
    pub fn new(deployment: Name, revision: Revision) -> Arc<Self> {
        let (guest, compiling, facts, digest, spare_workers) = Default::default();
        Arc::new(Self { deployment, revision, guest, compiling, facts, digest, spare_workers })
    }

    /// The plan as a file, which a node fetches by its digest like any other.
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(&(&self.deployment, &self.revision)).expect("its keys are text")
    }

    pub fn from_json(json: &[u8]) -> serde_json::Result<Arc<Self>> {
        serde_json::from_slice(json).map(|(deployment, revision)| Self::new(deployment, revision))
    }

    pub fn digest(&self) -> &Digest {
        self.digest.get_or_init(|| Digest::of(self.to_json()))
    }

    pub fn is_loaded(&self) -> bool {
        self.guest.get().is_some()
    }

    /// Whether its guest could load images other than its module's.
    pub fn may_have_other_images(&self) -> bool {
        self.definition().has_files() || !self.definition().folders.is_empty()
    }

    pub fn definition(&self) -> &Definition {
        &self.revision.definition
    }

    /// Makes the record of a new run.
    pub fn new_run(&self, id: RunId, kind: RunKind, owner: Name, arguments: Vec<String>) -> Run {
        Run {
            arguments,
            analyze: kind != RunKind::Request && self.definition().analyze,
            trace: kind != RunKind::Request && self.definition().trace,
            ..Run::queued(id, kind, self.deployment.clone(), self.revision.number, owner)
        }
    }
}

/// What a job or an instance would reserve if its module suited every device.
pub fn need_of(definition: &Definition) -> Need {
    Need {
        runs: 1,
        memory: definition.limits.memory.0,
        device_memory: definition.limits.device_memory.0,
        devices: definition.devices.iter().cloned().map(Into::into).collect(),
        presence: match definition.kind {
            Kind::Service => Presence::Resident,
            Kind::Job => presence_at_work(definition),
        },
        folders: definition.folders.clone(),
        node: None,
    }
}

/// How a job, or a service while it answers a request, uses its devices.
pub fn presence_at_work(definition: &Definition) -> Presence {
    if definition.exclusive { Presence::Exclusive } else { Presence::Shared }
}
