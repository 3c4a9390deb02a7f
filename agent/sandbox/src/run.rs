//! One run, from its grants to its report.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow};
use offhost_core::Budget;
use offhost_device::{Description, DeviceId, Family, JailPolicy, Lease, Standby};
use wasmtime::{Store, Trap, UpdateDeadline};
use wasmtime_wasi::I32Exit;

use crate::execution::execute;
use crate::host::{Devices, Host, Service, State, starting_watch};
use crate::memory::{self, MemoryBudget};
use crate::output::{Output, Pump};
use crate::requests::OnlyRequest;
use crate::wasi::{self, FileBudget, Grants};
use crate::{
    Guest, Log, Observer, Report, Requests, RunSpec, RunStatus, SettingNames, Stdin, Stop,
    null_guard, traps,
};

/// After a run whose records took this much, their memory is worth handing back to Linux.
const MANY_RECORD_BYTES: u64 = 16 << 20;

/// What the agent provides for a run.
pub struct Surroundings {
    /// Where its output goes.
    pub log: Arc<dyn Log>,
    /// The switch that ends it. Each run needs its own.
    pub stop: Stop,
    /// Whether its devices may start without a whole jail.
    pub jail: JailPolicy,
    /// What the user calls its limits.
    pub settings: SettingNames,
    /// Its standard input.
    pub stdin: Stdin,
    /// Its requests, if it is a service.
    pub requests: Option<Arc<dyn Requests>>,
    /// Where it can be watched. Each run needs its own.
    pub observer: Arc<Observer>,
    /// Processes that were started ahead for some of its devices.
    pub warm: Vec<Standby>,
    /// What to keep until its last device process is gone, which may be after its end.
    pub lease: Option<Lease>,
}

/// Starts a device's process ahead of the run that will use it.
pub fn warm_up(id: DeviceId, jail: JailPolicy) -> Result<Standby> {
    Ok(Standby::start(id, jail, starting_watch(Stop::default()))?)
}

/// A back end's devices, or why it has none.
pub fn list_devices(family: Family, jail: JailPolicy) -> Result<Vec<Description>> {
    Ok(offhost_device::list(family, jail, starting_watch(Stop::default()))?)
}

/// Runs a guest on this thread. An error means that it never started.
pub fn run(guest: &Guest, spec: &RunSpec, mut surroundings: Surroundings) -> Result<Report> {
    let output = Arc::new(Output::new(Arc::clone(&surroundings.log), surroundings.stop.clone())?);
    let wasi = wasi::context(spec, &surroundings.stdin, &output)?;
    let limit = spec.limits.memory_bytes.unwrap_or_else(offhost_device::machine_memory);
    let budget = Budget::new(limit, surroundings.settings.memory);
    let devices = Devices::start(spec, &mut surroundings, &budget, Arc::clone(&output))?;
    let pump = Pump::start(Arc::clone(&output))?;
    let Surroundings { stop, settings, stdin, requests, observer, .. } = surroundings;
    let only_request = Arc::new(OnlyRequest::new(stdin, Arc::clone(&output), stop.clone()));
    let is_service = requests.is_some();
    let service =
        Service::new(requests.unwrap_or(only_request.clone()), Arc::clone(&output), stop.clone());
    let files = spec.limits.written_bytes.map(|limit| {
        FileBudget::new(limit, settings.written, is_service, Arc::clone(&output), stop.clone())
    });

    let engine = guest.linked.module().engine();
    let host = Host::new(devices, service, stop.clone(), &budget, Arc::clone(&observer));
    let (memory, grants) = (MemoryBudget::new(&budget), Grants::new(&spec.folders));
    let mut store = Store::new(engine, State { wasi, memory, files, grants, host });
    store.limiter(|state| &mut state.memory);
    // Runs share the epoch, so each sees whether an interruption was meant for it.
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|store| {
        match store.data().host.stop.is_requested() || null_guard::fault().is_some() {
            true => Ok(UpdateDeadline::Interrupt),
            false => Ok(UpdateDeadline::Continue(1)),
        }
    });

    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let guard = stop.guard(engine, spec.limits.timeout, settings.timeout, Arc::clone(&observer))?;
    let start = Instant::now();
    let outcome = runtime.block_on(async {
        tokio::select! {
            biased;
            () = stop.requested() => Ok(Err(Trap::Interrupt.into())),
            outcome = execute(guest, &mut store) => outcome,
        }
    });
    // A read of a pipe or a terminal may never return.
    runtime.shutdown_background();

    let State { memory, grants, mut host, .. } = store.into_data();
    let (peak_memory_bytes, shortage) = memory.finish();
    let outcome = outcome.map_err(|error| match &shortage {
        Some(shortage) => anyhow!("{shortage}"),
        None => anyhow::Error::from(error).context("the guest cannot start"),
    })?;

    // The run lasts, under its deadline, until the work that the guest has left is done and logged.
    if classify(&outcome, stop.reason()).0 == RunStatus::Exited {
        host.close_devices();
    }
    drop(pump);
    output.drain();
    let (duration, stopped) = (start.elapsed(), stop.reason().cloned());
    drop(guard);

    let (status, exit_code) = classify(&outcome, stopped.as_ref());
    let mut report = host.finish(status);
    observer.sample();
    (report.counters, (report.sites, report.findings)) =
        (observer.counters(), observer.sites_and_findings());
    observer.release_records();
    if budget.peak() - peak_memory_bytes >= MANY_RECORD_BYTES {
        memory::trim_heap();
    }
    report.exit_code =
        exit_code.map(|code| only_request.status().filter(|_| code == 0).unwrap_or(code));
    report.duration_ns = duration.as_nanos() as u64;
    report.peak_memory_bytes = peak_memory_bytes;
    report.warnings.extend(shortage);
    report.warnings.extend(budget.has_left_out_notes().then(|| {
        format!(
            "the trace or the findings are incomplete for lack of memory; {} sets it",
            settings.memory
        )
    }));
    if status == RunStatus::Trapped || report.exit_code.is_some_and(|code| code != 0) {
        report.warnings.extend(grants.advice(settings.folders));
    }
    if exit_code.is_none() {
        let error = outcome.err().unwrap_or_else(|| Trap::Interrupt.into());
        let explain = || traps::explain(&error, guest.call_stack, settings.memory);
        report.message = Some(stopped.map_or_else(explain, |(_, message)| message));
        report.backtrace = traps::backtrace(&error);
    }
    Ok(report)
}

fn classify(
    outcome: &wasmtime::Result<()>,
    stopped: Option<&(RunStatus, String)>,
) -> (RunStatus, Option<u8>) {
    // A guest whose output was cut short by the stop may still have got to exit.
    if let Some((reason, _)) = stopped {
        return (*reason, None);
    }
    match outcome.as_ref().map_err(|error| error.downcast_ref::<I32Exit>()) {
        Ok(()) => (RunStatus::Exited, Some(0)),
        Err(Some(exit)) => (RunStatus::Exited, Some(exit.0 as u8)),
        Err(None) => (RunStatus::Trapped, None),
    }
}
