//! Runs guests on this machine, for an agent or for a node.

use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use offhost_api::worker::SettingNames;
use offhost_api::{Family, Folder, JailPolicy, Kind, Problem, Report, Run, Scrutiny, Status};
use offhost_device::Lease;
use offhost_sandbox::{
    Monitor, RunContext, RunLimits, RunSpec, ServiceListener, Stdin, Stop, Worker,
};

use crate::journal::Journal;
use crate::machine::Machine;
use crate::plans::{FILES, INPUTS, Loader, OUTPUTS, Plan, Spares, WORKING};
use crate::storage::{Layout, RunFolder};
use crate::{MachineSettings, Result};

/// Killing a process or starting one takes a core for a millisecond or more. So after a run, that
/// waits for this long, while the run's caller is answered.
const ANSWER_TIME: Duration = Duration::from_millis(2);

/// A job or an instance that has its devices, and its files on this machine.
pub struct Work {
    pub run: Run,
    pub plan: Arc<Plan>,
    pub folder: RunFolder,
    /// The folder of the revision's files, if it has any.
    pub files: Option<PathBuf>,
    pub journal: Arc<Journal>,
    pub stop: Stop,
    pub monitor: Arc<Monitor>,
    /// Keeps its devices reserved.
    pub lease: Lease,
    pub service: Option<Box<dyn ServiceListener>>,
}

pub struct Runner {
    pub machine: Arc<Machine>,
    pub loader: Arc<Loader>,
    pub spares: Spares,
    jail: JailPolicy,
}

/// The report of a run that was stopped, or else failed with `trouble`.
pub fn cut_short(stop: &Stop, trouble: impl ToString) -> Report {
    let (status, message) =
        stop.reason().cloned().unwrap_or_else(|| (Status::Failed, trouble.to_string()));
    Report::ended(status, message)
}

/// Takes one step of a run. If the step fails or panics, the error is the run's report.
pub fn attempt<T>(
    stop: &Stop,
    step: impl FnOnce() -> anyhow::Result<T>,
) -> std::result::Result<T, Box<Report>> {
    let trouble = match catch_unwind(AssertUnwindSafe(step)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => format!("{error:#}"),
        Err(_) => "offhost itself failed; its log says where".to_owned(),
    };
    Err(Box::new(cut_short(stop, trouble)))
}

impl Runner {
    pub fn start(settings: &MachineSettings, layout: &Arc<Layout>) -> anyhow::Result<Self> {
        Ok(Self {
            machine: Arc::new(Machine::start(settings, &layout.root)?),
            loader: Arc::new(Loader::new(Arc::clone(layout), settings.jail)),
            spares: Spares::start(settings.warm, settings.jail)?,
            jail: settings.jail,
        })
    }

    /// Runs a guest on this thread, and passes its report on before it cleans up. Even a panic costs
    /// only that run.
    pub fn run(&self, work: Work, finish: impl FnOnce(Report)) {
        let (plan, devices, stop) =
            (work.plan.clone(), work.run.devices.clone(), work.stop.clone());
        let mut worker = None;
        let outcome = attempt(&stop, || self.run_guest(work, &mut worker));
        finish(outcome.unwrap_or_else(|failure| *failure));
        std::thread::sleep(ANSWER_TIME);
        drop(worker);
        self.machine.warmers_of(&devices).for_each(|warmer| warmer.refill());
        self.spares.refill(&plan);
    }

    /// Leaves the run's worker in `used_worker`, so that it can be killed after the result is out.
    fn run_guest(&self, work: Work, used_worker: &mut Option<Worker>) -> anyhow::Result<Report> {
        let definition = work.plan.definition();
        let worker = used_worker.insert(self.worker(&work.plan, &work.stop)?);
        let granted = definition.folders.iter().map(|grant| self.machine.roots.grant(grant));
        let (mut folders, _kept_open): (Vec<_>, Vec<_>) = granted.collect::<Result<_>>()?;
        folders.extend(own_folders(&work)?);
        let spec = describe(&work, folders);

        let warmers = || self.machine.warmers_of(&spec.devices);
        let is_alone = definition.kind == Kind::Job && definition.exclusive;
        let _quiet: Vec<_> = warmers().filter(|_| is_alone).map(|it| it.pause()).collect();
        let trace = work.run.trace.then(|| File::create(work.folder.trace()));
        let context = RunContext {
            log: work.journal,
            stop: work.stop,
            monitor: work.monitor,
            keeps_history: true,
            trace: trace.transpose().map_err(Problem::from)?,
            service: work.service,
            jail: self.jail,
            setting_names: SettingNames::Manifest,
            warm: warmers().filter_map(|warmer| warmer.take()).collect(),
            lease: Some(work.lease),
        };
        offhost_sandbox::run(worker, &spec, context)
    }

    fn worker(&self, plan: &Arc<Plan>, stop: &Stop) -> anyhow::Result<Worker> {
        let (guest, memory) = (self.loader.guest(plan, stop)?, plan.definition().limits.memory.0);
        let start = || Worker::start(guest, Some(memory), self.jail);
        self.spares.take(plan).map_or_else(start, Ok).context("cannot start a worker")
    }
}

fn own_folders(Work { plan, folder, files, .. }: &Work) -> Result<Vec<Folder>> {
    let grant =
        |host: PathBuf, guest: &str, read_only| Folder { host, guest: guest.to_owned(), read_only };
    let mut folders = Vec::from_iter(files.clone().map(|tree| grant(tree, FILES, true)));
    if folder.inputs().exists() {
        folders.push(grant(folder.inputs(), INPUTS, true));
    }
    if plan.definition().kind == Kind::Job {
        fs::create_dir(folder.outputs())?;
        folders.extend([OUTPUTS, WORKING].map(|guest| grant(folder.outputs(), guest, false)));
    }
    Ok(folders)
}

fn describe(Work { run, plan, folder, .. }: &Work, folders: Vec<Folder>) -> RunSpec {
    let (definition, own_name) = (plan.definition(), plan.deployment.to_string());
    RunSpec {
        arguments: [&[own_name][..], &definition.arguments, &run.arguments].concat(),
        environment: definition.environment.clone().into_iter().collect(),
        folders,
        stdin: Some(folder.stdin()).filter(|it| it.exists()).map_or(Stdin::Empty, Stdin::File),
        limits: RunLimits {
            timeout: (definition.kind == Kind::Job).then_some(definition.limits.timeout.0),
            device_memory_bytes: Some(definition.limits.device_memory.0),
            cores: definition.limits.cores.map(u32::from),
            written_bytes: Some(definition.limits.output.0),
        },
        // On a GPU it slows each launch down by microseconds.
        time_kernels: definition.exclusive || run.devices.iter().all(|id| id.family == Family::Cpu),
        scrutiny: if run.analyze { Scrutiny::Contents } else { Scrutiny::Usage },
        devices: run.devices.clone(),
    }
}
