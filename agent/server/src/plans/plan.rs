//! A revision as its runs use it.

use std::sync::{Arc, OnceLock};

use offhost_api::{Definition, DeviceId, Name, Revision, Run, RunId, RunKind};
use offhost_sandbox::{Guest, Worker};
use parking_lot::Mutex;

pub struct Plan {
    pub deployment: Name,
    pub revision: Revision,
    /// After a restart, the first run that needs the module loads it.
    pub(super) guest: OnceLock<Guest>,
    /// Held while the module is being loaded.
    pub(super) compiling: Mutex<()>,
    /// For each device, whether the module has an image for it.
    pub(super) suitability: OnceLock<Vec<(DeviceId, bool)>>,
    /// Workers that were started ahead, and wait for a run.
    pub(super) spare_workers: Mutex<Vec<Worker>>,
}

impl Plan {
    pub fn new(deployment: Name, revision: Revision) -> Arc<Self> {
        let (guest, compiling, suitability, spare_workers) = Default::default();
        Arc::new(Self { deployment, revision, guest, compiling, suitability, spare_workers })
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
