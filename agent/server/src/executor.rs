//! Takes a run from the queue to a worker, on this machine or on a node.

use std::sync::Arc;
use std::time::Duration;

use offhost_api::{DeviceId, Name, RunKind};
use offhost_device::Lease;
use offhost_sandbox::{Monitor, ServiceListener};

use crate::Result;
use crate::admission::{Admission, Reservation, Ticket};
use crate::plans::Planner;
use crate::pool::{Ending, Errand, Pool};
use crate::runner::{Runner, Work, attempt};
use crate::runs::{Live, Runs};
use crate::storage::Storage;
use crate::tasks::Tasks;

const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_secs(2);

/// A run's node and devices, and the lease that keeps them reserved.
pub struct Grant {
    pub node: Option<Name>,
    pub devices: Vec<DeviceId>,
    pub lease: Lease,
}

impl From<Reservation> for Grant {
    fn from(reservation: Reservation) -> Self {
        let (node, devices) = (reservation.node.clone(), reservation.devices.clone());
        Self { node, devices, lease: Arc::new(reservation) }
    }
}

/// Where an agent's guests run.
pub enum Workplace {
    Own(Runner),
    Pool(Arc<Pool>),
}

pub struct Executor {
    pub runs: Arc<Runs>,
    pub planner: Arc<Planner>,
    pub admission: Arc<Admission>,
    pub workplace: Workplace,
    pub storage: Arc<Storage>,
    pub tasks: Tasks,
}

impl Executor {
    pub fn pool(&self) -> Option<&Arc<Pool>> {
        match &self.workplace {
            Workplace::Own(_) => None,
            Workplace::Pool(pool) => Some(pool),
        }
    }

    /// Puts a job at the end of its lane.
    pub fn enqueue(self: &Arc<Self>, live: Arc<Live>) {
        let ticket = self.admission.enter(live.lane.clone(), self.planner.need(&live.plan));
        self.queue_job(live, ticket);
    }

    /// Starts a queued job when its turn comes.
    pub fn queue_job(self: &Arc<Self>, live: Arc<Live>, ticket: Ticket) {
        let executor = Arc::clone(self);
        self.tasks.tracker.spawn(async move {
            tokio::select! {
                biased;
                () = executor.tasks.draining.cancelled() => live.settle(),
                () = live.stop.requested() => executor.runs.conclude(Arc::clone(&live), live.cut_short("")).await,
                granted = executor.await_room(&live, ticket) => match granted {
                    Ok(reservation) => executor.start_guest(live, reservation.into(), None),
                    Err(problem) => executor.runs.conclude(Arc::clone(&live), live.cut_short(problem)).await,
                },
            }
        });
    }

    /// A job that was accepted still waits while its owner has too many unfetched results.
    async fn await_room(self: &Arc<Self>, live: &Live, mut ticket: Ticket) -> Result<Reservation> {
        let has_room = || {
            let owner = live.lane.owner.clone();
            self.tasks.blocking_on(&self.runs, move |runs| {
                runs.make_room_for_results(&owner, RunKind::Job)
            })
        };
        loop {
            let reservation = ticket.wait().await?;
            if has_room().await? {
                return Ok(reservation);
            }
            drop(reservation);
            while !has_room().await? {
                tokio::time::sleep(LOOK_FOR_ROOM_EVERY).await;
            }
            ticket = self.admission.enter(live.lane.clone(), self.planner.need(&live.plan));
        }
    }

    /// Starts a job or an instance from a thread of its own.
    pub fn start_guest(
        self: &Arc<Self>,
        live: Arc<Live>,
        grant: Grant,
        service: Option<Box<dyn ServiceListener>>,
    ) {
        let executor = Arc::clone(self);
        self.tasks.tracker.spawn_blocking(move || executor.execute(live, grant, service));
    }

    /// Runs one on this thread, or hands it to its node. Even a panic costs only that run.
    pub fn execute(
        self: &Arc<Self>,
        live: Arc<Live>,
        grant: Grant,
        service: Option<Box<dyn ServiceListener>>,
    ) {
        let left_to_run_here = attempt(&live.stop, || {
            if live.record().started_at.is_none() {
                self.runs.begin(&live, grant.node, &grant.devices, None)?;
            }
            match &self.workplace {
                Workplace::Own(runner) => {
                    Ok(Some((runner, self.work(&live, grant.lease, service)?)))
                }
                Workplace::Pool(pool) => {
                    self.follow(pool.dispatch(&live, grant.lease, service)?);
                    Ok(None)
                }
            }
        });
        match left_to_run_here {
            Ok(Some((runner, work))) => runner.run(work, |report| self.runs.finish(&live, report)),
            Ok(None) => {}
            Err(failure) => self.runs.finish(&live, *failure),
        }
    }

    fn work(
        &self,
        live: &Live,
        lease: Lease,
        service: Option<Box<dyn ServiceListener>>,
    ) -> Result<Work> {
        let (definition, monitor) = (live.plan.definition(), Arc::<Monitor>::default());
        let mut claim = self.storage.claims.empty(&live.plan.deployment.owner());
        let files = definition.has_files().then(|| self.storage.tree(definition, &mut claim));
        live.set_link(monitor.clone());
        Ok(Work {
            run: live.record(),
            plan: Arc::clone(&live.plan),
            folder: live.folder.clone(),
            files: files.transpose()?,
            journal: Arc::clone(&live.journal),
            stop: live.stop.clone(),
            monitor,
            lease,
            service,
        })
    }

    /// Waits for the end of a run on a node, and stores it.
    pub fn follow(self: &Arc<Self>, mut errand: Errand) {
        let executor = Arc::clone(self);
        self.tasks.tracker.spawn(async move {
            let live = Arc::clone(&errand.live);
            match errand.ending().await {
                Ending::Reported(report) => executor.runs.conclude(live, *report).await,
                Ending::Unclaimed => match executor.runs.unbegin(&live) {
                    Ok(()) => executor.enqueue(live),
                    Err(problem) => {
                        executor.runs.conclude(Arc::clone(&live), live.cut_short(problem)).await
                    }
                },
                Ending::LeftRunning => live.settle(),
            }
            // Only now may NATS forget what the node has sent.
            drop(errand);
        });
    }
}
