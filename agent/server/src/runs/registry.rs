//! The runs that have not ended, and their numbers.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use offhost_api::{DeviceId, Name, Report, Run, RunId, RunKind, Status};
use offhost_sandbox::{Monitor, Stop};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Held, Live};
use crate::admission::Lane;
use crate::journal::Journal;
use crate::metrics::Metrics;
use crate::plans::Plan;
use crate::storage::{Storage, disk};
use crate::tasks::Tasks;
use crate::{Result, Settings};

/// Run numbers are reserved so many at a time.
const NUMBERS_AT_ONCE: u64 = 1000;

/// The held requests that have their replies, and are yet to be stored.
#[derive(Default)]
pub struct Answered {
    pub requests: Vec<(Arc<Live>, Report)>,
    pub is_being_stored: bool,
}

pub struct Runs {
    /// The last number that was given out, and the last that is reserved.
    numbers: Mutex<(RunId, RunId)>,
    live: Mutex<BTreeMap<RunId, Arc<Live>>>,
    /// The runs whose end could not be stored.
    pub(super) unstored: Mutex<Vec<RunId>>,
    pub(super) answered: Mutex<Answered>,
    pub metrics: Metrics,
    pub(super) settings: Arc<Settings>,
    pub(super) storage: Arc<Storage>,
    pub(super) tasks: Tasks,
}

impl Runs {
    /// Their numbers start after `last_id`.
    pub fn new(
        last_id: RunId,
        settings: Arc<Settings>,
        storage: Arc<Storage>,
        tasks: Tasks,
    ) -> Self {
        Self {
            numbers: Mutex::new((last_id, last_id)),
            live: Mutex::default(),
            unstored: Mutex::default(),
            answered: Mutex::default(),
            metrics: Metrics::default(),
            settings,
            storage,
            tasks,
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

    pub fn next_id(&self) -> Result<RunId> {
        let (last, reserved) = &mut *self.numbers.lock();
        if last == reserved {
            self.storage.store.reserve_run_ids(*last, *last + NUMBERS_AT_ONCE)?;
            *reserved += NUMBERS_AT_ONCE;
        }
        *last += 1;
        Ok(*last)
    }

    /// The same, unless that would have to wait.
    pub fn try_next_id(&self) -> Option<RunId> {
        let (last, reserved) = &mut *self.numbers.try_lock()?;
        (last < reserved).then(|| {
            *last += 1;
            *last
        })
    }

    /// The record of any run that is kept.
    pub fn record(&self, id: RunId) -> Result<Option<Run>> {
        self.get(id).map_or_else(|| self.storage.store.run(id), |live| Ok(Some(live.record())))
    }

    /// Waits for a run's end.
    pub async fn ended(&self, mut run: Run) -> Result<Run> {
        let id = run.id;
        if let Some(live) = self.get(id) {
            live.settled.cancelled().await;
            run = live.record();
        } else if !run.status.is_final() {
            run = self.storage.store.run(id)?.unwrap_or(run);
        }
        require!(
            run.status.is_final(),
            Unavailable,
            "the agent is stopping; run {id} stays {} until it starts again",
            run.status
        );
        Ok(run)
    }

    /// Stores a new instance of a service as queued.
    pub fn add_instance(&self, plan: &Arc<Plan>, owner: &Name) -> Result<Arc<Live>> {
        let id = tokio::task::block_in_place(|| self.next_id())?;
        let run = plan.new_run(id, RunKind::Instance, owner.clone(), Vec::new());
        let folder = self.storage.layout.run(id).0;
        fs::create_dir(&folder)?;
        self.storage.store.add_run(&run, None, false).inspect_err(|_| disk::remove(&folder))?;
        Ok(self.track(run, Arc::clone(plan), false))
    }

    /// Lists a run that has been stored.
    pub fn track(&self, run: Run, plan: Arc<Plan>, is_durable: bool) -> Arc<Live> {
        self.list(run, plan, is_durable, None)
    }

    /// Lists a request that has not been stored.
    pub fn hold(&self, run: Run, plan: Arc<Plan>, held: Held) -> Arc<Live> {
        self.list(run, plan, false, Some(held))
    }

    fn list(&self, run: Run, plan: Arc<Plan>, is_durable: bool, held: Option<Held>) -> Arc<Live> {
        let folder = self.storage.layout.run(run.id);
        let live = Arc::new(Live {
            id: run.id,
            lane: Lane { owner: run.owner.clone(), deployment: run.deployment.clone() },
            journal: Arc::new(Journal::of_run(folder.0.clone(), run.kind, plan.definition())),
            plan,
            folder,
            stop: Stop::default(),
            link: Mutex::new(Arc::<Monitor>::default()),
            is_durable,
            inputs: Mutex::default(),
            held: Mutex::new(held),
            record: Mutex::new(run),
            settled: CancellationToken::new(),
        });
        self.live.lock().insert(live.id, Arc::clone(&live));
        live
    }

    /// Stores that a run has begun. If this fails the run must not go on, as the next agent would run it again.
    pub fn begin(
        &self,
        live: &Live,
        node: Option<Name>,
        devices: &[DeviceId],
        instance: Option<RunId>,
    ) -> Result<()> {
        let mut run = Run { instance, ..live.record() };
        run.begin(node, devices);
        self.store_step(live, run)
    }

    /// Stores that a job is queued again, as its node is certain never to start it.
    pub fn unbegin(&self, live: &Live) -> Result<()> {
        let (node, devices, started_at) = Default::default();
        live.set_link(Arc::<Monitor>::default());
        self.store_step(
            live,
            Run { status: Status::Queued, node, devices, started_at, ..live.record() },
        )
    }

    fn store_step(&self, live: &Live, run: Run) -> Result<()> {
        let held = live.held.lock();
        if held.is_none() {
            self.storage.store.begin_run(&run)?;
        }
        if live.is_durable {
            self.storage.store.sync()?;
        }
        *live.record.lock() = run;
        Ok(())
    }

    /// Cancels the unfinished runs that `is_meant` picks, and returns them.
    pub fn cancel_all(&self, reason: &str, is_meant: impl Fn(&Live) -> bool) -> Vec<Arc<Live>> {
        let mut runs = self.all();
        runs.retain(|run| is_meant(run));
        runs.iter().for_each(|run| run.stop.request(Status::Cancelled, reason));
        runs
    }
}
