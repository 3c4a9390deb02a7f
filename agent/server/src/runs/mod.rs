//! A run's life: accepted, begun and finished, each stored before anyone hears of it.

mod ending;
mod execution;
mod intake;
pub mod outputs;
mod recovery;

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

pub use execution::{Grant, OWN_FOLDERS};
pub use intake::Submission;
use offhost_device::DeviceId;
use offhost_sandbox::{Observer, Report, RunStatus, Scrutiny, Stop};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::admission::Lane;
use crate::blobs::Claim;
use crate::deployments::Plan;
use crate::journal::{Journal, Overflow};
use crate::layout::RunFolder;
use crate::model::{self, Name, Run, RunId, RunKind, Status};
use crate::store::Store;
use crate::{Agent, Result, disk};

/// Run numbers are reserved so many at a time.
const NUMBERS_AT_ONCE: u64 = 1000;

/// A run whose end is not yet stored.
pub struct Live {
    pub id: RunId,
    pub lane: Lane,
    pub plan: Arc<Plan>,
    pub folder: RunFolder,
    pub journal: Arc<Journal>,
    pub stop: Stop,
    pub observer: Arc<Observer>,
    /// Whether its caller may come back for it later, so that each step must outlast a power cut.
    pub is_durable: bool,
    /// The disk space of its inputs.
    inputs: Mutex<Option<Claim>>,
    record: watch::Sender<Run>,
    /// Cancelled once this agent will do no more for it.
    pub settled: CancellationToken,
}

impl Live {
    pub fn record(&self) -> Run {
        self.record.borrow().clone()
    }

    pub fn abridged_record(&self) -> Run {
        self.record.borrow().abridged()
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
    /// The last number that was given out, and the last that is reserved.
    numbers: Mutex<(RunId, RunId)>,
    live: Mutex<BTreeMap<RunId, Arc<Live>>>,
    /// Those of them whose end could not be stored.
    unstored: Mutex<Vec<RunId>>,
}

impl Runs {
    pub fn after(last_id: RunId) -> Self {
        Self {
            numbers: Mutex::new((last_id, last_id)),
            live: Mutex::default(),
            unstored: Mutex::default(),
        }
    }

    pub fn get(&self, id: RunId) -> Option<Arc<Live>> {
        self.live.lock().get(&id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Live>> {
        self.live.lock().values().cloned().collect()
    }

    /// Drops a run whose end is stored.
    pub fn forget(&self, id: RunId) {
        // Freeing a run's records takes time, so the lock is released first.
        let live = self.live.lock().remove(&id);
        drop(live);
    }

    pub fn next_id(&self, store: &Store) -> Result<RunId> {
        tokio::task::block_in_place(|| {
            let (last, reserved) = &mut *self.numbers.lock();
            if last == reserved {
                store.reserve_run_ids(*last, *last + NUMBERS_AT_ONCE)?;
                *reserved += NUMBERS_AT_ONCE;
            }
            *last += 1;
            Ok(*last)
        })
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
        let id = self.runs.next_id(&self.store)?;
        let run = Run::queued(id, RunKind::Instance, plan, owner.clone(), Vec::new());
        let folder = self.layout.run(id).0;
        fs::create_dir(&folder)?;
        self.store.add_run(&run, None, false).inspect_err(|_| disk::remove(&folder))?;
        Ok(self.track(run, Arc::clone(plan), false))
    }

    fn track(&self, run: Run, plan: Arc<Plan>, is_durable: bool) -> Arc<Live> {
        let observer = Observer::new(
            if run.analyze { Scrutiny::Contents } else { Scrutiny::Usage },
            run.trace,
        );
        let overflow =
            if run.kind == RunKind::Instance { Overflow::Rotate } else { Overflow::Refuse };
        self.track_with(run, plan, observer, Stop::default(), overflow, is_durable)
    }

    pub fn track_with(
        &self,
        run: Run,
        plan: Arc<Plan>,
        observer: Arc<Observer>,
        stop: Stop,
        overflow: Overflow,
        is_durable: bool,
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
            is_durable,
            inputs: Mutex::default(),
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
        self.store.begin_run(&run)?;
        if live.is_durable {
            self.store.sync()?;
        }
        live.record.send_replace(run);
        Ok(())
    }

    /// Cancels the unfinished runs that `is_meant` picks, and gives them.
    pub fn cancel_runs(&self, reason: &str, is_meant: impl Fn(&Live) -> bool) -> Vec<Arc<Live>> {
        let mut runs = self.runs.all();
        runs.retain(|run| is_meant(run));
        runs.iter().for_each(|run| run.stop.request(RunStatus::Cancelled, reason));
        runs
    }
}
