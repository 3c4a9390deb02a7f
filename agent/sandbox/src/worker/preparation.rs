//! Puts a run together from its job, its module and its descriptors.

use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};

use anyhow::{Result, anyhow};
use offhost_api::worker::Job;
use offhost_core::{Scrutiny, Sites};
use wasmtime::Store;

use super::agent::Agent;
use super::control::Control;
use super::ending::Ending;
use super::guest::LoadedGuest;
use super::host::{Common, GrantedDevices, Host, Pause, Service, Tables};
use super::memory::{MemoryLimiter, describe_shortage};
use super::observer::Recorder;
use super::output::Output;
use super::requests::{Origin, RequestSource};
use super::run::{Run, new_store};
use super::shared_memory::SharedMemory;
use super::state::{LinearMemory, State};
use super::tripwires::PageTripwires;
use super::viewer::Viewer;
use super::wasi::{FileBudget, Wasi};
use crate::Stop;
use crate::module::Sharing;

/// The descriptors that the agent has sent.
pub struct Inputs {
    pub folders: Vec<OwnedFd>,
    pub stdin: Option<OwnedFd>,
    pub kernel_output: [OwnedFd; 2],
    pub control_socket: OwnedFd,
}

/// What each of the worker's own threads needs.
pub struct Prepared {
    pub run: Arc<Run>,
    pub store: Store<State>,
    pub control: Control,
    pub viewer: Viewer,
}

pub fn prepare(
    agent: &'static Agent,
    mut guest: LoadedGuest,
    memory_limit: u64,
    job: Job,
    inputs: Inputs,
) -> Result<Prepared> {
    let memory = shared_memory(&guest, memory_limit, &job)?;
    let watched = memory.as_ref().filter(|_| job.scrutiny == Scrutiny::Contents);
    let tripwires =
        watched.map(|it| PageTripwires::install(it.linear.clone(), Arc::clone(&guest.source_map)));
    let engine = guest.module.engine().clone();
    let output = Arc::new(Output::new(agent, job.terminals, inputs.kernel_output)?);
    let (stop, sites) = (Stop::default(), Sites::default());
    let (recorder, observer) = Recorder::new(&job, memory_limit, &sites);
    let ((requests, inbox), (viewer, tasks)) = (mpsc::channel(), mpsc::channel());
    let idleness = Arc::default();
    let source = RequestSource {
        origin: if job.is_service { Origin::Agent(agent) } else { Origin::Stdin(job.stdin) },
        inbox: (requests.clone(), inbox),
        output: Arc::clone(&output),
        viewer: viewer.clone(),
        idleness: Arc::clone(&idleness),
        stop: stop.clone(),
        has_ended: false,
    };
    let common = Arc::new(Common::new(
        agent,
        &job,
        stop.clone(),
        memory,
        tripwires,
        Service::new(source, Pause::new(engine.clone())),
    ));
    let devices = GrantedDevices::new(Arc::clone(&common), &job, Arc::clone(&observer));
    let budget = job.written_bytes.map(|limit| {
        let requests = job.is_service.then(|| Arc::clone(&common.service.received));
        FileBudget::new(limit, requests, Arc::clone(&output), stop.clone())
    });
    let state = State {
        memory: LinearMemory::of(&common),
        guard_bytes: 0,
        limiter: MemoryLimiter::new(memory_limit),
        wasi: Wasi::new(&job, guest.layout.width, inputs.folders, inputs.stdin, &output, budget)?,
        host: Host::new(Arc::clone(&common), Tables { devices, sites, recorder }),
    };

    let store = new_store(&engine, state);
    let (stopped, interrupter) = (Arc::clone(&common), engine.clone());
    stop.on_request(move || {
        interrupter.increment_epoch();
        (stopped.service.no_more_requests)();
    });

    let (linked, names) = (guest.link(&store)?, job.setting_names);
    let ending = Ending {
        output: Arc::clone(&output),
        observer: Arc::clone(&observer),
        source_map: Arc::clone(&guest.source_map),
        call_stack: guest.call_stack,
        names,
    };
    let run = Run { linked, layout: guest.layout, memory_limit, ending };
    let socket = inputs.control_socket;
    let control = Control { socket, output, stop, requests, viewer };
    let viewer = Viewer { observer, tasks, idleness, common, engine };
    Ok(Prepared { run: Arc::new(run), store, control, viewer })
}

fn shared_memory(guest: &LoadedGuest, limit: u64, job: &Job) -> Result<Option<SharedMemory>> {
    let Some(import) = guest.imported_memory() else { return Ok(None) };
    let needed = import.minimum().saturating_mul(import.page_size());
    if needed > limit {
        return Err(anyhow!(describe_shortage(needed, limit, job.setting_names.memory())));
    }
    let is_unified = guest.layout.sharing == Sharing::Unified;
    SharedMemory::new(guest.module.engine(), &import, limit, is_unified).map(Some)
}
