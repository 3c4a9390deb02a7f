//! A run's life: accepted, begun and finished, each stored before anyone hears of it.

mod execution;
mod intake;
pub mod outputs;
mod recovery;

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use execution::{Grant, OWN_FOLDERS};
use offhost_device::DeviceId;
use offhost_sandbox::{Observer, Report, RunStatus, Scrutiny, Stop};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::admission::Lane;
use crate::deployments::Plan;
use crate::journal::{Journal, Overflow};
use crate::layout::{self, RunFolder};
use crate::model::{self, Name, Run, RunId, RunKind, Status};
use crate::{Agent, Result};

/// A view up to this size is not worth a second write to the database.
const UNCOUNTED_BYTES: u64 = 16 << 10;
const MAX_NOTES: usize = 40;
const MAX_NOTE_CHARACTERS: usize = 1000;

/// A run whose end is not yet stored.
pub struct Live {
    pub id: RunId,
    pub lane: Lane,
    pub plan: Arc<Plan>,
    pub folder: RunFolder,
    pub journal: Arc<Journal>,
    pub stop: Stop,
    pub observer: Arc<Observer>,
    record: watch::Sender<Run>,
    /// Cancelled once this agent will do no more for it.
    pub settled: CancellationToken,
}

impl Live {
    pub fn record(&self) -> Run {
        self.record.borrow().clone()
    }

    pub fn state(&self) -> (RunKind, Status) {
        let record = self.record.borrow();
        (record.kind, record.status)
    }

    /// The report of a run that was stopped, or else met with `trouble`.
    pub fn cut_short(&self, trouble: impl ToString) -> Report {
        let (status, message) =
            self.stop.reason().cloned().unwrap_or_else(|| (RunStatus::Failed, trouble.to_string()));
        Report::ended(status, message)
    }
}

pub struct Runs {
    last_id: AtomicU64,
    live: Mutex<BTreeMap<RunId, Arc<Live>>>,
    /// Those of them whose end could not be stored.
    unstored: Mutex<Vec<RunId>>,
}

impl Runs {
    pub fn after(last_id: RunId) -> Self {
        Self { last_id: last_id.into(), live: Mutex::default(), unstored: Mutex::default() }
    }

    pub fn get(&self, id: RunId) -> Option<Arc<Live>> {
        self.live.lock().get(&id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Live>> {
        self.live.lock().values().cloned().collect()
    }

    pub fn next_id(&self) -> RunId {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }
}

impl Run {
    pub(crate) fn queued(
        id: RunId,
        kind: RunKind,
        plan: &Plan,
        owner: Name,
        arguments: Vec<String>,
    ) -> Self {
        Self {
            id,
            kind,
            deployment: plan.deployment.clone(),
            revision: plan.revision.number,
            owner,
            arguments,
            analyze: kind != RunKind::Request && plan.definition().analyze,
            trace: kind != RunKind::Request && plan.definition().trace,
            status: Status::Queued,
            exit_code: None,
            notes: Vec::new(),
            devices: Vec::new(),
            instance: None,
            created_at: model::now(),
            started_at: None,
            finished_at: None,
        }
    }

    pub(crate) fn begin(&mut self, devices: &[DeviceId]) {
        (self.status, self.devices, self.started_at) =
            (Status::Running, devices.to_vec(), Some(model::now()));
    }

    fn end(&mut self, report: &Report) {
        let notes = report.summary().into_iter().take(MAX_NOTES);
        self.notes = notes.map(|note| format!("{note:.MAX_NOTE_CHARACTERS$}")).collect();
        (self.status, self.exit_code, self.finished_at) =
            (report.status.into(), report.exit_code, Some(model::now()));
    }
}

impl Agent {
    pub fn run(&self, id: RunId) -> Result<Option<Run>> {
        self.runs.get(id).map_or_else(|| self.store.run(id), |live| Ok(Some(live.record())))
    }

    /// Waits for a run's end.
    pub async fn ended(&self, mut run: Run) -> Result<Run> {
        let id = run.id;
        if let Some(live) = self.runs.get(id) {
            live.settled.cancelled().await;
            run = live.record();
        } else if !run.status.is_final() {
            run = self.store.run(id)?.unwrap_or(run);
        }
        require!(
            run.status.is_final(),
            Unavailable,
            "the agent is stopping; run {id} stays queued until it starts again"
        );
        Ok(run)
    }

    pub async fn cancel(self: &Arc<Self>, run: Run) -> Result<Run> {
        if let Some(live) = self.runs.get(run.id) {
            live.stop.cancel();
            live.settled.cancelled().await;
            // It was being left for the next agent.
            if live.state().1 == Status::Queued {
                self.conclude(live, Report::ended(RunStatus::Cancelled, "cancelled")).await;
            }
        }
        self.ended(run).await
    }

    /// Stores a new instance of a service as queued.
    pub fn add_instance(&self, plan: &Arc<Plan>, owner: &Name) -> Result<Arc<Live>> {
        let run =
            Run::queued(self.runs.next_id(), RunKind::Instance, plan, owner.clone(), Vec::new());
        let folder = self.layout.run(run.id).0;
        fs::create_dir(&folder)?;
        self.store.add_run(&run, None).inspect_err(|_| layout::remove(&folder))?;
        Ok(self.track(run, Arc::clone(plan)))
    }

    fn track(&self, run: Run, plan: Arc<Plan>) -> Arc<Live> {
        let observer = Observer::new(
            if run.analyze { Scrutiny::Contents } else { Scrutiny::Usage },
            run.trace,
        );
        let overflow =
            if run.kind == RunKind::Instance { Overflow::Rotate } else { Overflow::Refuse };
        self.track_with(run, plan, observer, Stop::default(), overflow)
    }

    pub fn track_with(
        &self,
        run: Run,
        plan: Arc<Plan>,
        observer: Arc<Observer>,
        stop: Stop,
        overflow: Overflow,
    ) -> Arc<Live> {
        let folder = self.layout.run(run.id);
        let live = Arc::new(Live {
            id: run.id,
            lane: Lane { owner: run.owner.clone(), deployment: run.deployment.clone() },
            journal: Arc::new(Journal::new(
                folder.0.clone(),
                plan.definition().limits.log,
                overflow,
            )),
            plan,
            folder,
            stop,
            observer,
            record: watch::Sender::new(run),
            settled: CancellationToken::new(),
        });
        self.runs.live.lock().insert(live.id, Arc::clone(&live));
        live
    }

    /// If this fails the run must not go on, as the next agent would run it again.
    pub fn begin(&self, live: &Live, devices: &[DeviceId], instance: Option<RunId>) -> Result<()> {
        let mut run = Run { instance, ..live.record() };
        run.begin(devices);
        self.store.update_run(&run, 0)?;
        live.record.send_replace(run);
        Ok(())
    }

    /// Where the end cannot be stored, the run reads as failed and stays live until that can be.
    pub fn finish(&self, live: &Live, mut report: Report) {
        let mut run = live.record();
        let output_bytes =
            outputs::settle(&live.folder, live.plan.definition().limits.output, &mut report);
        let bytes = output_bytes + *live.journal.watch().borrow();
        let stored = self.store_end(&mut run, &report, bytes);
        if let Err(problem) = &stored {
            tracing::error!(run = live.id, %problem, "cannot store its end");
            run.end(&Report::ended(
                RunStatus::Failed,
                format!("its end could not be stored: {problem}"),
            ));
        }
        tracing::info!(run = live.id, deployment = %run.deployment, owner = %run.owner, status = %run.status, "finished");
        self.metrics.add(&run, &report);
        live.record.send_replace(run.clone());
        live.settled.cancel();
        // Its caller need not wait for this, as viewers find the run live meanwhile.
        if let Ok(bytes) = stored {
            let kept = self.keep_view(live).and_then(|more| match more > UNCOUNTED_BYTES {
                true => self.store.update_run(&run, bytes + more),
                false => Ok(()),
            });
            kept.unwrap_or_else(
                |problem| tracing::warn!(run = live.id, %problem, "cannot keep its last view"),
            );
            self.runs.live.lock().remove(&live.id);
        } else {
            self.runs.unstored.lock().push(live.id);
        }
        self.untidy.notify_one();
    }

    /// The same from a task.
    pub async fn conclude(self: &Arc<Self>, live: Arc<Live>, report: Report) {
        let agent = Arc::clone(self);
        let _ = self.tasks.spawn_blocking(move || agent.finish(&live, report)).await;
    }

    /// Tries again to store the ends that [`Self::finish`] could not.
    pub fn store_late_ends(&self) -> Result<()> {
        let mut unstored = self.runs.unstored.lock();
        while let Some(live) = unstored.last().and_then(|&id| self.runs.get(id)) {
            self.store.update_run(&live.record(), *live.journal.watch().borrow())?;
            self.runs.live.lock().remove(&live.id);
            unstored.pop();
        }
        Ok(())
    }

    /// Gives the bytes that the run keeps.
    fn store_end(&self, run: &mut Run, report: &Report, other_bytes: u64) -> Result<u64> {
        let folder = self.layout.run(run.id);
        run.end(report);
        let text = serde_json::to_vec(report).expect("a report has only text keys");
        fs::write(folder.report(), &text).inspect_err(|_| layout::remove(&folder.report()))?;
        let bytes = other_bytes + text.len() as u64;
        self.store.update_run(run, bytes)?;
        [folder.stdin(), folder.inputs()].iter().for_each(|input| layout::remove(input));
        Ok(bytes)
    }
}
