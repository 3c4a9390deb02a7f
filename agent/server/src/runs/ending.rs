//! A run's end, which is stored before anyone hears of it.

use std::fs;
use std::sync::Arc;

use offhost_sandbox::{Report, RunStatus};

use super::{Live, outputs};
use crate::model::{self, Run, RunKind};
use crate::{Agent, Result, disk, retention};

const MAX_NOTES: usize = 40;
const MAX_NOTE_CHARACTERS: usize = 1000;

impl Run {
    fn end(&mut self, report: &Report) {
        let notes = report.summary().into_iter().take(MAX_NOTES);
        self.notes = notes.map(|note| format!("{note:.MAX_NOTE_CHARACTERS$}")).collect();
        (self.status, self.exit_code, self.finished_at) =
            (report.status.into(), report.exit_code, Some(model::now()));
    }
}

impl Agent {
    /// Where the end cannot be stored, the run reads as failed and stays live until that can be.
    pub fn finish(&self, live: &Live, mut report: Report) {
        let mut run = live.record();
        outputs::settle(&live.folder, live.plan.definition().limits.output, &mut report);
        // The caller of a request that is not durable gets the reply at once, and nothing later.
        let must_last = live.is_durable || run.kind != RunKind::Request;
        let stored =
            self.keep_trace(live).and_then(|()| self.store_end(&mut run, &report, must_last));
        if let Err(problem) = &stored {
            tracing::error!(run = live.id, %problem, "cannot store its end");
            let message = format!("its end could not be stored: {problem}");
            run.end(&Report::ended(RunStatus::Failed, message));
        }
        tracing::info!(run = live.id, deployment = %run.deployment, owner = %run.owner, status = %run.status, "finished");
        self.metrics.add(&run, &report);
        live.inputs.lock().take();
        live.record.send_replace(run);
        if stored.is_err() {
            self.runs.unstored.lock().push(live.id);
            return live.settled.cancel();
        }
        live.settled.cancel();
        // Its caller need not wait for this, as viewers find the run live meanwhile.
        if let Err(problem) = self.keep_view(live) {
            tracing::warn!(run = live.id, %problem, "cannot keep its last view");
        }
        self.runs.forget(live.id);
    }

    /// The same from a task.
    pub async fn conclude(self: &Arc<Self>, live: Arc<Live>, report: Report) {
        let agent = Arc::clone(self);
        let _ = self.tasks.spawn_blocking(move || agent.finish(&live, report)).await;
    }

    /// Tries again to store the ends that [`Self::finish`] could not.
    pub fn store_late_ends(&self) -> Result<()> {
        let mut unstored = self.runs.unstored.lock();
        while let Some(&id) = unstored.last() {
            if let Some(live) = self.runs.get(id) {
                self.store_row(&live.record())?;
                self.runs.forget(id);
            }
            unstored.pop();
        }
        Ok(())
    }

    pub(super) fn store_end(&self, run: &mut Run, report: &Report, must_last: bool) -> Result<()> {
        let folder = self.layout.run(run.id);
        run.end(report);
        // A run that never began would be queued again after a crash, so it keeps its inputs until its
        // end is stored.
        let remove_inputs =
            || [folder.stdin(), folder.inputs()].iter().for_each(|it| disk::remove(it));
        let has_begun = run.started_at.is_some();
        if has_begun {
            remove_inputs();
        }
        let text = serde_json::to_vec(report).expect("a report has only text keys");
        fs::write(folder.report(), &text).inspect_err(|_| disk::remove(&folder.report()))?;
        if must_last {
            disk::sync(&folder.0)?;
        }
        self.store_row(run)?;
        if must_last {
            self.store.sync()?;
        }
        if !has_begun {
            remove_inputs();
        }
        Ok(())
    }

    pub(super) fn store_row(&self, run: &Run) -> Result<()> {
        let bytes = disk::usage(&self.layout.run(run.id).0).disk_bytes;
        self.store.end_run(run, bytes, &retention::protection(run.kind))
    }
}
