//! A run's table and activity, from the run while it is live and from disk afterwards.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use offhost_api::{
    Activity, Counters, Missing, Run, RunId, RunKind, Selection, Status, Table, TablePage,
};
use offhost_sandbox::Monitor;
use serde::Deserialize;

use super::{Live, Runs, view_file};
use crate::Result;

impl Runs {
    /// The page is empty where the run's activity is `missing`.
    pub fn mappings(&self, id: RunId, selection: &Selection) -> TablePage {
        let stored = || view_file::read_page(&self.storage.layout.run(id).view(), selection).ok();
        let live = self.get(id).and_then(|live| live.link().page(selection));
        live.or_else(stored).unwrap_or_else(|| Table::default().page(selection))
    }

    pub fn activity(&self, run: &Run) -> Activity {
        let mut activity = match (run.kind, run.status) {
            (RunKind::Request, _) => Activity {
                counters: self.reported_counters(run.id).unwrap_or_default(),
                ..Activity::unknown(Missing::Request)
            },
            (_, Status::Queued) => Activity::unknown(Missing::Queued),
            _ => (self.get(run.id).and_then(|live| live.link().activity()))
                .unwrap_or_else(|| self.stored_activity(run)),
        };
        activity.has_trace = run.trace
            && match run.status {
                Status::Queued => false,
                Status::Running => activity.missing.is_none(),
                _ => self.stored_trace(run.id).is_some(),
            };
        activity
    }

    /// The trace of a run that has ended, unless it was lost or never made.
    pub fn stored_trace(&self, id: RunId) -> Option<File> {
        File::open(self.storage.layout.run(id).trace()).ok().filter(Monitor::is_whole_trace)
    }

    fn stored_activity(&self, run: &Run) -> Activity {
        match view_file::read_activity(&self.storage.layout.run(run.id).view()) {
            // Every worker's view has a sample. An empty one may have been stored without its reason.
            Ok(activity) if activity.samples.is_empty() => {
                Activity::unknown(activity.missing.unwrap_or(Missing::NotStarted))
            }
            Ok(activity) => activity,
            Err(_) if run.started_at.is_none() => Activity::unknown(Missing::NotStarted),
            Err(_) if run.status == Status::Interrupted => Activity::unknown(Missing::Interrupted),
            Err(_) => Activity::unknown(Missing::Lost),
        }
    }

    fn reported_counters(&self, id: RunId) -> Option<Counters> {
        #[derive(Deserialize)]
        struct Report {
            counters: Counters,
        }
        let text = std::fs::read(self.storage.layout.run(id).report()).ok()?;
        serde_json::from_slice(&text).ok().map(|Report { counters }| counters)
    }

    /// Stores what a finished run's viewers will want.
    pub(super) fn keep_view(&self, live: &Live) -> Result<()> {
        let view = live.link().last_view().filter(|_| live.state().0 != RunKind::Request);
        let Some(view) = view else { return Ok(()) };
        let written = view_file::write(&live.folder.view(), &view)?;
        self.storage.store.add_run_bytes(live.id, written.blocks() * 512)
    }
}
