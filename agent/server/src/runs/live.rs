//! A run that has not ended, or whose end is not stored yet.

use std::sync::Arc;

use offhost_api::{Report, Run, RunId, RunKind, Status};
use offhost_sandbox::{Monitor, Stop};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::admission::Lane;
use crate::journal::Journal;
use crate::plans::Plan;
use crate::storage::{Claim, RunFolder};

pub struct Live {
    pub id: RunId,
    pub lane: Lane,
    pub plan: Arc<Plan>,
    pub folder: RunFolder,
    pub journal: Arc<Journal>,
    pub stop: Stop,
    pub monitor: Arc<Monitor>,
    /// Whether its caller may come back for it later, so that each step must outlast a power cut.
    pub is_durable: bool,
    /// The disk space of its inputs.
    pub inputs: Mutex<Option<Claim>>,
    pub(super) record: Mutex<Run>,
    /// Cancelled once this agent will do no more for it.
    pub settled: CancellationToken,
}

impl Live {
    pub fn record(&self) -> Run {
        self.record.lock().clone()
    }

    pub fn abridged_record(&self) -> Run {
        self.record.lock().abridged()
    }

    pub fn state(&self) -> (RunKind, Status) {
        let record = self.record.lock();
        (record.kind, record.status)
    }

    /// Tells all who wait for it that this agent will do no more for it.
    pub fn settle(&self) {
        self.settled.cancel();
    }

    /// The report of a run that was stopped, or else failed with `trouble`.
    pub fn cut_short(&self, trouble: impl ToString) -> Report {
        let (status, message) =
            self.stop.reason().cloned().unwrap_or_else(|| (Status::Failed, trouble.to_string()));
        Report::ended(status, message)
    }
}
