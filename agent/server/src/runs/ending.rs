//! A run's end, which is stored before anyone hears of it.

use std::fs;
use std::sync::Arc;

use offhost_api::{Report, Run, RunKind, Status};

use super::{Live, Runs, outputs, retention};
use crate::Result;
use crate::storage::disk;

impl Runs {
    pub async fn cancel(self: &Arc<Self>, run: Run) -> Result<Run> {
        if let Some(live) = self.get(run.id) {
            live.stop.cancel();
            live.settled.cancelled().await;
            // The run was queued during a drain, and would have waited for the next agent.
            if live.state().1 == Status::Queued {
                self.conclude(live, Report::ended(Status::Cancelled, "cancelled")).await;
            }
        }
        self.ended(run).await
    }

    /// Stores a run's end. If that fails, the run reads as failed, and stays in memory until a later
    /// attempt succeeds.
    pub fn finish(&self, live: &Live, mut report: Report) {
        let moved = self.move_to_disk(live);
        let mut run = live.record();
        outputs::settle(&live.folder, live.plan.definition().limits.output, &mut report);
        // The caller of a request that is not durable gets the reply at once, and nothing later.
        let must_last = live.is_durable || run.kind != RunKind::Request;
        let stored = moved.and_then(|()| self.store_end(&mut run, &report, must_last));
        if let Err(problem) = &stored {
            tracing::error!(run = live.id, %problem, "cannot store its end");
            let message = format!("its end could not be stored: {problem}");
            run.end(&Report::ended(Status::Failed, message));
        }
        self.note_end(live, run, &report);
        if stored.is_err() {
            self.unstored.lock().push(live.id);
            return live.settle();
        }
        live.settle();
        // Its caller need not wait for this, as viewers find the run live meanwhile.
        if let Err(problem) = self.keep_view(live) {
            tracing::warn!(run = live.id, %problem, "cannot keep its last view");
        }
        self.forget(live.id);
    }

    pub(super) fn note_end(&self, live: &Live, run: Run, report: &Report) {
        tracing::info!(run = live.id, deployment = %run.deployment, owner = %run.owner, status = %run.status, "finished");
        self.metrics.add(&run, report);
        live.inputs.lock().take();
        *live.record.lock() = run;
    }

    /// [`Self::finish`] from a task.
    pub async fn conclude(self: &Arc<Self>, live: Arc<Live>, report: Report) {
        let runs = Arc::clone(self);
        let _ = self.tasks.tracker.spawn_blocking(move || runs.finish(&live, report)).await;
    }

    /// Tries again to store the ends that [`Self::finish`] could not.
    pub fn store_late_ends(&self) -> Result<()> {
        let mut unstored = self.unstored.lock();
        while let Some(&id) = unstored.last() {
            if let Some(live) = self.get(id) {
                self.move_to_disk(&live)?;
                self.store_row(&live.record())?;
                self.forget(id);
            }
            unstored.pop();
        }
        Ok(())
    }

    /// Ends a run that an earlier agent was running.
    pub fn interrupt(&self, mut run: Run) {
        let mut report = Report::ended(Status::Interrupted, "interrupted, as the agent ended");
        run.end_unknown = run.started_at.is_some();
        // This job may be the one that filled the disk. Its own limit is unknown here, so the
        // operator's applies.
        outputs::settle(&self.storage.layout.run(run.id), self.settings.max_output, &mut report);
        // On a full disk it goes without its report.
        let stored = self.store_end(&mut run, &report, true).or_else(|_| self.store_row(&run));
        if let Err(problem) = stored {
            tracing::error!(run = run.id, %problem, "cannot store its end");
        }
    }

    fn store_end(&self, run: &mut Run, report: &Report, must_last: bool) -> Result<()> {
        let folder = self.storage.layout.run(run.id);
        run.end(report);
        // A run that never began would be queued again after a crash, so it keeps its inputs until its
        // end is stored.
        let remove_inputs = || {
            [folder.stdin(), folder.inputs(), folder.uploads()]
                .iter()
                .for_each(|it| disk::remove(it))
        };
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
            self.storage.store.sync()?;
        }
        if !has_begun {
            remove_inputs();
        }
        Ok(())
    }

    fn store_row(&self, run: &Run) -> Result<()> {
        let bytes = disk::usage(&self.storage.layout.run(run.id).0).disk_bytes;
        self.storage.store.end_run(run, bytes, &retention::protection(run.kind))
    }
}
