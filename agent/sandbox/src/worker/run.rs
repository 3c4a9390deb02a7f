//! Runs the guest, and makes its report.

use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};

use anyhow::{Result, anyhow};
use offhost_api::Status;
use offhost_api::worker::{Call, Job, SettingNames};
use offhost_core::{Headroom, Sites};
use wasmtime::{Store, Trap};
use wasmtime_wasi::I32Exit;

use super::agent::Agent;
use super::control::Control;
use super::execution::execute;
use super::guest::LoadedGuest;
use super::host::{GrantedDevices, Host, Service};
use super::memory::MemoryLimiter;
use super::observer::{Observer, Recorder};
use super::output::Output;
use super::requests::{Origin, RequestSource};
use super::state::State;
use super::traps;
use super::viewer::Viewer;
use super::wasi::{self, FileBudget, Grants};
use crate::Stop;

/// The descriptors that the agent has sent.
pub struct Inputs {
    pub folders: Vec<OwnedFd>,
    pub stdin: Option<OwnedFd>,
    pub kernel_output: [OwnedFd; 2],
    pub control_socket: OwnedFd,
}

/// A guest that is ready to start.
pub struct Run {
    guest: LoadedGuest,
    store: Store<State>,
    output: Arc<Output>,
    observer: Arc<Observer>,
    stop: Stop,
    names: SettingNames,
}

impl Run {
    /// Also returns what the worker's two other threads need.
    pub fn prepare(
        agent: &'static Agent,
        guest: LoadedGuest,
        memory_limit: u64,
        job: Job,
        inputs: Inputs,
    ) -> Result<(Self, Control, Viewer)> {
        let output = Arc::new(Output::new(agent, job.terminals, inputs.kernel_output)?);
        let (stop, sites) = (Stop::default(), Sites::default());
        let (recorder, observer) = Recorder::new(&job, &sites);
        let ((requests, inbox), (viewer, tasks)) = (mpsc::channel(), mpsc::channel());
        let service = Service::new(RequestSource {
            origin: if job.is_service { Origin::Agent(agent) } else { Origin::Stdin(job.stdin) },
            inbox: (requests.clone(), inbox),
            output: Arc::clone(&output),
            viewer: viewer.clone(),
            stop: stop.clone(),
            has_ended: false,
            only_status: None,
        });
        let devices = GrantedDevices::new(agent, &job, Arc::clone(&observer), stop.clone());
        let file_budget =
            |limit| FileBudget::new(limit, job.is_service, Arc::clone(&output), stop.clone());
        let state = State {
            wasi: wasi::context(&job, inputs.folders, inputs.stdin, &output)?,
            memory: MemoryLimiter::new(memory_limit),
            files: job.written_bytes.map(file_budget),
            grants: Grants::new(&job.folders),
            host: Host::new(devices, service, sites, recorder, stop.clone()),
        };

        let engine = guest.linked.module().engine().clone();
        let mut store = Store::new(&engine, state);
        store.limiter(|state| &mut state.memory);
        // The epoch only advances to stop the guest, which then traps at its next loop or call.
        store.set_epoch_deadline(1);
        let no_more_requests = requests.clone();
        stop.on_request(move || {
            engine.increment_epoch();
            let _ = no_more_requests.send(None);
        });

        let socket = inputs.control_socket;
        let control =
            Control { socket, output: Arc::clone(&output), stop: stop.clone(), requests, viewer };
        let viewer = Viewer { agent, observer: Arc::clone(&observer), tasks };
        Ok((
            Self { guest, store, output, observer, stop, names: job.setting_names },
            control,
            viewer,
        ))
    }

    /// Returns the worker's last call. An error means that the guest never started.
    pub fn execute(self) -> Result<Call> {
        let Self { guest, mut store, output, observer, stop, names } = self;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let outcome = runtime.block_on(async {
            tokio::select! {
                biased;
                () = stop.requested() => Ok(Err(Trap::Interrupt.into())),
                outcome = execute(&guest, &mut store) => outcome,
            }
        });
        // A read of a pipe or a terminal may never return.
        runtime.shutdown_background();

        // This frees the guest's memory, which leaves room for the report.
        let State { memory, grants, mut host, .. } = store.into_data();
        let shortage = memory.shortage(names.memory());
        let outcome = outcome.map_err(|error| match &shortage {
            Some(shortage) => anyhow!("{shortage}"),
            None => anyhow::Error::from(error).context("the guest cannot start"),
        })?;

        // The run lasts, under its deadline, until the work that the guest has left is done.
        if classify(&outcome, stop.reason()).0 == Status::Exited {
            host.close_devices();
        }
        output.drain();
        let (stopped, only_status) = (stop.reason().cloned(), host.service.source.only_status);
        let (status, exit_code) = classify(&outcome, stopped.as_ref());
        let mut report = host.finish(status);
        observer.sample();
        let view = observer.view();

        report.exit_code = exit_code.map(|code| only_status.filter(|_| code == 0).unwrap_or(code));
        report.peak_memory_bytes = memory.used_bytes;
        report.counters = view.activity.counters;
        report.sites = view.activity.sites.clone();
        report.findings = view.activity.findings.clone();
        report.warnings.extend(shortage);
        report.warnings.extend(Headroom::has_run_out().then(|| {
            let setting = names.memory();
            format!(
                "the trace or the findings are incomplete for lack of memory; {setting} sets it"
            )
        }));
        if status == Status::Trapped || report.exit_code.is_some_and(|code| code != 0) {
            report.warnings.extend(grants.advice(names.folders()));
        }
        if exit_code.is_none() {
            let error = outcome.err().unwrap_or_else(|| Trap::Interrupt.into());
            let explain = || traps::explain(&error, guest.call_stack, names.memory());
            report.message = Some(stopped.map_or_else(explain, |(_, message)| message));
            report.backtrace = traps::backtrace(&error);
        }
        // The process is about to be killed, and unloading the module would only delay the report.
        std::mem::forget(guest);
        Ok(Call::Finished(Box::new(report), Box::new(view)))
    }
}

fn classify(
    outcome: &wasmtime::Result<()>,
    stopped: Option<&(Status, String)>,
) -> (Status, Option<u8>) {
    // A guest whose output was cut short by the stop may still have got to exit.
    if let Some((reason, _)) = stopped {
        return (*reason, None);
    }
    match outcome.as_ref().map_err(|error| error.downcast_ref::<I32Exit>()) {
        Ok(()) => (Status::Exited, Some(0)),
        Err(Some(exit)) => (Status::Exited, Some(exit.0 as u8)),
        Err(None) => (Status::Trapped, None),
    }
}
