//! A run that has not ended, or whose end is not stored yet.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use offhost_api::{Name, Report, Run, RunId, RunKind, Status};
use offhost_sandbox::Stop;
use parking_lot::Mutex;
use rustix::fs::MemfdFlags;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Link;
use crate::admission::Lane;
use crate::journal::Journal;
use crate::plans::Plan;
use crate::runner;
use crate::storage::{Claim, RunFolder};
use crate::store::Packed;

/// What a request keeps in memory instead of on disk. `held.rs` says when.
pub struct Held {
    pub(super) stdin: Option<Vec<u8>>,
    pub(super) reply: Vec<u8>,
    pub(super) caller: oneshot::Sender<Packed>,
}

impl Held {
    /// The receiver gets nothing if the request is moved to disk.
    pub fn new(stdin: Option<Vec<u8>>) -> (Self, oneshot::Receiver<Packed>) {
        let (caller, results) = oneshot::channel();
        (Self { stdin, reply: Vec::new(), caller }, results)
    }
}

pub struct Live {
    pub id: RunId,
    pub lane: Lane,
    pub plan: Arc<Plan>,
    pub folder: RunFolder,
    pub journal: Arc<Journal>,
    pub stop: Stop,
    pub(super) link: Mutex<Arc<dyn Link>>,
    /// Whether its caller may come back for it later, so that each step must outlast a power cut.
    pub is_durable: bool,
    /// The disk space of its inputs.
    pub inputs: Mutex<Option<Claim>>,
    pub(super) held: Mutex<Option<Held>>,
    pub(super) record: Mutex<Run>,
    /// Cancelled once this agent will do no more for it.
    pub settled: CancellationToken,
}

impl Live {
    /// Until its guest is started, this shows that it has not been.
    pub fn link(&self) -> Arc<dyn Link> {
        Arc::clone(&self.link.lock())
    }

    pub fn set_link(&self, link: Arc<dyn Link>) {
        *self.link.lock() = link;
    }

    pub fn is_held(&self) -> bool {
        self.held.lock().is_some()
    }

    /// A request's body, if it has one.
    pub fn open_stdin(&self) -> io::Result<Option<File>> {
        let Some(held) = &*self.held.lock() else {
            let path = self.folder.stdin();
            return path.exists().then(|| File::open(path)).transpose();
        };
        let Some(bytes) = &held.stdin else { return Ok(None) };
        let mut file =
            File::from(rustix::fs::memfd_create("offhost-request", MemfdFlags::CLOEXEC)?);
        file.write_all(bytes).map(|()| Some(file))
    }

    pub fn record(&self) -> Run {
        self.record.lock().clone()
    }

    pub fn abridged_record(&self) -> Run {
        self.record.lock().abridged()
    }

    pub fn node(&self) -> Option<Name> {
        self.record.lock().node.clone()
    }

    /// Notes that its end is recorded without word from its node.
    pub fn note_end_unknown(&self) {
        self.record.lock().end_unknown = true;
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
        runner::cut_short(&self.stop, trouble)
    }
}
