//! One run, from its grants to its report.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow};
use offhost_core::Budget;
use offhost_device::{Description, DeviceId, Family, JailPolicy, Lease, Standby};
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use crate::host::{Devices, Host, Service, State, starting_watch};
use crate::memory::{self, MemoryBudget};
use crate::output::{Output, Pump};
use crate::requests::OnlyRequest;
use crate::wasi::{self, FileBudget};
use crate::{
    Guest, Log, Observer, Report, Requests, RunSpec, RunStatus, SettingNames, Stdin, Stop,
};

/// After a run whose records took this much, their memory is worth handing back to Linux.
const MANY_RECORD_BYTES: u64 = 16 << 20;
const MAX_BACKTRACE_FRAMES: usize = 16;
/// The frames between a failed check and its trap, which say nothing of the guest.
const PANIC_RUNTIME: [&str; 6] =
    ["abort", "__rustc::", "core::panicking::", "std::panicking::", "std::process::", "std::sys::"];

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

    let engine = guest.0.module().engine();
    let host = Host::new(devices, service, stop.clone(), &budget, Arc::clone(&observer));
    let mut store =
        Store::new(engine, State { wasi, memory: MemoryBudget::new(&budget), files, host });
    store.limiter(|state| &mut state.memory);
    // Runs share the epoch, so each sees whether an interruption was meant for it.
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|store| match store.data().host.stop.is_requested() {
        true => Ok(UpdateDeadline::Interrupt),
        false => Ok(UpdateDeadline::Continue(1)),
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

    let State { memory, mut host, .. } = store.into_data();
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
    if exit_code.is_none() {
        let error = outcome.err().unwrap_or_else(|| Trap::Interrupt.into());
        report.message = Some(stopped.map_or_else(|| explain(&error), |(_, message)| message));
        report.backtrace = backtrace(&error);
    }
    Ok(report)
}

/// The outer error is a failure to start, and the inner one how the guest's own code ended.
async fn execute(
    guest: &Guest,
    store: &mut Store<State>,
) -> wasmtime::Result<wasmtime::Result<()>> {
    let instance = match guest.0.instantiate_async(&mut *store).await {
        Ok(instance) => instance,
        // A module's start function runs as it is instantiated.
        Err(error) if error.is::<Trap>() || error.is::<WasmBacktrace>() => return Ok(Err(error)),
        Err(error) => return Err(error),
    };
    let start = instance.get_typed_func::<(), ()>(&mut *store, "_start")?;
    Ok(start.call_async(store, ()).await)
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

fn explain(trap: &wasmtime::Error) -> String {
    format!(
        "the guest trapped: {}",
        trap.root_cause().to_string().trim_start_matches("wasm trap: ")
    )
}

fn backtrace(error: &wasmtime::Error) -> Vec<String> {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let name = |frame: &wasmtime::FrameInfo| match frame.func_name() {
        Some(name) => format!("{:.200}", format!("{:#}", rustc_demangle::demangle(name))),
        None => format!("function {}", frame.func_index()),
    };
    let is_runtime = |name: &String| PANIC_RUNTIME.iter().any(|prefix| name.starts_with(prefix));
    frames.iter().map(name).skip_while(is_runtime).take(MAX_BACKTRACE_FRAMES).collect()
}
