//! Takes a run from the queue into the sandbox.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use offhost_device::{DeviceId, Family, Lease};
use offhost_sandbox::{
    Folder, Limits, Report, Requests, RunSpec, SettingNames, Stdin, Surroundings,
};

use super::Live;
use crate::admission::{Reservation, Ticket};
use crate::model::{Kind, Problem, RunKind};
use crate::{Agent, Result};

const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_secs(2);

const FILES: &str = "/files";
const INPUTS: &str = "/in";
const OUTPUTS: &str = "/out";
/// A job works in its output folder.
const WORKING: &str = ".";

/// The guest's paths that offhost itself may grant. Trailing slashes aside, the empty one is `/`.
pub const OWN_FOLDERS: [&str; 5] = [FILES, INPUTS, OUTPUTS, WORKING, ""];

const FIELDS: SettingNames = SettingNames {
    timeout: "limits.timeout",
    memory: "limits.memory",
    device_memory: "limits.device_memory",
    written: "limits.output",
    folders: "folders",
};

/// A run's devices, and what stands for its claim on them.
pub struct Grant {
    pub devices: Vec<DeviceId>,
    pub lease: Lease,
}

impl From<Reservation> for Grant {
    fn from(reservation: Reservation) -> Self {
        Self { devices: reservation.devices.clone(), lease: Arc::new(reservation) }
    }
}

impl Agent {
    /// Sees a queued job through.
    pub(super) fn queue_job(self: &Arc<Self>, live: Arc<Live>, ticket: Ticket) {
        let agent = Arc::clone(self);
        self.tasks.spawn(async move {
            tokio::select! {
                biased;
                () = agent.draining.cancelled() => live.settled.cancel(),
                () = live.stop.requested() => agent.conclude(Arc::clone(&live), live.cut_short("")).await,
                granted = agent.await_room(&live, ticket) => match granted {
                    Ok(reservation) => agent.start_guest(live, reservation.into(), None),
                    Err(problem) => agent.conclude(Arc::clone(&live), live.cut_short(problem)).await,
                },
            }
        });
    }

    /// A job that was accepted still waits while its owner has too many unfetched results.
    async fn await_room(self: &Arc<Self>, live: &Live, mut ticket: Ticket) -> Result<Reservation> {
        let has_room = || {
            let owner = live.lane.owner.clone();
            self.blocking(move |agent| agent.make_room_for_results(&owner, RunKind::Job))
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
            ticket = self.admission.enter(live.lane.clone(), self.need(&live.plan));
        }
    }

    /// Runs a job or an instance on a thread of its own.
    pub fn start_guest(
        self: &Arc<Self>,
        live: Arc<Live>,
        grant: Grant,
        requests: Option<Arc<dyn Requests>>,
    ) {
        let agent = Arc::clone(self);
        self.tasks.spawn_blocking(move || agent.execute(&live, grant, requests));
    }

    /// Runs one on this thread. Even a panic costs only that run.
    pub(super) fn execute(&self, live: &Live, grant: Grant, requests: Option<Arc<dyn Requests>>) {
        let devices = grant.devices.clone();
        let report = match catch_unwind(AssertUnwindSafe(|| self.run_guest(live, grant, requests)))
        {
            Ok(report) => report.unwrap_or_else(|error| live.cut_short(format!("{error:#}"))),
            Err(_) => live.cut_short("offhost itself failed; the agent's log says where"),
        };
        self.finish(live, report);
        self.devices.among(&devices).for_each(|pool| pool.refill());
    }

    fn run_guest(
        &self,
        live: &Live,
        grant: Grant,
        requests: Option<Arc<dyn Requests>>,
    ) -> anyhow::Result<Report> {
        let (definition, devices) = (live.plan.definition(), grant.devices.clone());
        let is_job = definition.kind == Kind::Job;
        if live.record().started_at.is_none() {
            self.begin(live, &devices, None)?;
        }
        let guest = live.plan.guest(self, &live.stop)?;
        let granted = definition.folders.iter().map(|grant| self.roots.grant(grant));
        let (mut folders, _kept_open): (Vec<_>, Vec<_>) = granted.collect::<Result<_>>()?;
        folders.extend(self.own_folders(live)?);

        let pools = || self.devices.among(&devices);
        let _quiet: Vec<_> =
            pools().filter(|_| is_job && definition.exclusive).map(|pool| pool.pause()).collect();
        let warm = pools().filter_map(|pool| pool.take()).collect();
        let own_name = live.plan.deployment.to_string();
        let spec = RunSpec {
            arguments: [own_name]
                .into_iter()
                .chain(definition.arguments.clone())
                .chain(live.record().arguments)
                .collect(),
            environment: definition.environment.clone().into_iter().collect(),
            folders,
            devices: devices.clone(),
            limits: Limits {
                timeout: is_job.then_some(definition.limits.timeout.0),
                memory_bytes: Some(definition.limits.memory.0),
                device_memory_bytes: Some(definition.limits.device_memory.0),
                cores: definition.limits.cores.map(u32::from),
                written_bytes: Some(definition.limits.output.0),
            },
            // On a GPU it slows each launch down by microseconds.
            time_kernels: definition.exclusive || devices.iter().all(|id| id.family == Family::Cpu),
        };
        let surroundings = Surroundings {
            log: live.journal.clone(),
            stop: live.stop.clone(),
            jail: self.settings.jail,
            settings: FIELDS,
            stdin: live.stdin(),
            requests,
            observer: Arc::clone(&live.observer),
            warm,
            lease: Some(grant.lease),
        };
        offhost_sandbox::run(&guest, &spec, surroundings)
    }

    fn own_folders(&self, live: &Live) -> anyhow::Result<Vec<Folder>> {
        let folder = |host: PathBuf, guest: &str, read_only| Folder {
            host,
            guest: guest.to_owned(),
            read_only,
        };
        let (definition, mut folders) = (live.plan.definition(), Vec::new());
        if definition.has_files() {
            let mut claim = self.claims.empty(&live.plan.deployment.owner());
            folders.push(folder(self.tree(definition, &mut claim)?, FILES, true));
        }
        if live.folder.inputs().exists() {
            folders.push(folder(live.folder.inputs(), INPUTS, true));
        }
        if definition.kind == Kind::Job {
            std::fs::create_dir(live.folder.outputs()).map_err(Problem::from)?;
            folders.extend(
                [OUTPUTS, WORKING].map(|guest| folder(live.folder.outputs(), guest, false)),
            );
        }
        Ok(folders)
    }
}

impl Live {
    pub fn stdin(&self) -> Stdin {
        Some(self.folder.stdin()).filter(|path| path.exists()).map_or(Stdin::Empty, Stdin::File)
    }
}
