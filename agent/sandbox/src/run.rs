//! One run, from its grants to its report.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use offhost_device::{Description, Family, JailPolicy};
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder};

use crate::host::{Devices, Host, State, starting_watch};
use crate::memory::MemoryBudget;
use crate::output::{GuestStream, Output};
use crate::{Guest, Log, Report, RunSpec, RunStatus, SettingNames, Stop, Stream};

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
}

/// A back end's devices, or why it has none.
pub fn list_devices(family: Family, jail: JailPolicy) -> Result<Vec<Description>> {
    Ok(offhost_device::list(family, jail, starting_watch(Stop::default()))?)
}

/// Runs a guest on this thread. An error means that it never started.
pub fn run(guest: &Guest, spec: &RunSpec, surroundings: &Surroundings) -> Result<Report> {
    let Surroundings { log, stop, settings, .. } = surroundings;
    let output = Arc::new(Output::new(Arc::clone(log), stop.clone())?);
    let wasi = wasi(spec, &output)?;
    let devices = Devices::start(spec, surroundings, Arc::clone(&output))?;
    let limit = spec.limits.memory_bytes.unwrap_or_else(offhost_device::machine_memory);
    let budget = MemoryBudget { limit, used: 0, refused: None };

    let engine = guest.0.module().engine();
    let mut store =
        Store::new(engine, State { wasi, budget, host: Host::new(devices, stop.clone()) });
    store.limiter(|state| &mut state.budget);
    // Runs share the epoch, so each sees whether an interruption was meant for it.
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|store| match store.data().host.stop.is_requested() {
        true => Ok(UpdateDeadline::Interrupt),
        false => Ok(UpdateDeadline::Continue(1)),
    });

    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let guard = stop.guard(engine, spec.limits.timeout)?;
    let start = Instant::now();
    let outcome = runtime.block_on(async {
        tokio::select! {
            biased;
            () = stop.requested() => Ok(Err(Trap::Interrupt.into())),
            outcome = execute(guest, &mut store) => outcome,
        }
    });
    let (duration, stopped) = (start.elapsed(), stop.reason());
    // A read of a pipe or a terminal may never return.
    runtime.shutdown_background();

    let State { budget, host, .. } = store.into_data();
    let shortage = budget.refused.map(|asked| {
        let (asked, limit) = (ByteSize(asked), ByteSize(limit));
        format!(
            "the guest asked for {asked} of memory, over its limit of {limit}; {} sets it",
            settings.memory
        )
    });
    let outcome = outcome.map_err(|error| match &shortage {
        Some(shortage) => anyhow!("{shortage}"),
        None => anyhow::Error::from(error).context("the guest cannot start"),
    })?;

    let (status, exit_code) = classify(&outcome, stopped);
    let mut report = host.finish(status);
    output.drain();
    drop(guard);
    report.exit_code = exit_code;
    report.duration_ns = duration.as_nanos() as u64;
    report.peak_memory_bytes = budget.used;
    report.warnings.extend(shortage);
    if exit_code.is_none() {
        let error = outcome.err().unwrap_or_else(|| Trap::Interrupt.into());
        report.message = Some(explain(status, &error, spec, settings));
        report.backtrace = backtrace(&error);
    }
    Ok(report)
}

fn wasi(spec: &RunSpec, output: &Arc<Output>) -> Result<WasiP1Ctx> {
    let mut wasi = WasiCtxBuilder::new();
    wasi.args(&spec.arguments).envs(&spec.environment).inherit_stdin();
    wasi.stdout(GuestStream(Arc::clone(output), Stream::Out));
    wasi.stderr(GuestStream(Arc::clone(output), Stream::Err));
    for (index, folder) in spec.folders.iter().enumerate() {
        let is_repeat = spec.folders[..index].iter().any(|earlier| earlier.guest == folder.guest);
        ensure!(!is_repeat, "two folders are granted as {:?}", folder.guest);
        let access = if folder.read_only { FsPerms::ReadOnly } else { FsPerms::ReadWrite };
        wasi.preopened_dir(&folder.host, &folder.guest, access)
            .map_err(|error| anyhow!("{}", error.root_cause()))
            .with_context(|| format!("cannot grant the folder {:?}", folder.host))?;
    }
    Ok(wasi.build_p1())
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

fn classify(outcome: &wasmtime::Result<()>, stopped: Option<RunStatus>) -> (RunStatus, Option<u8>) {
    // A guest whose output was cut short by the stop may still have got to exit.
    if let Some(reason) = stopped {
        return (reason, None);
    }
    match outcome.as_ref().map_err(|error| error.downcast_ref::<I32Exit>()) {
        Ok(()) => (RunStatus::Exited, Some(0)),
        Err(Some(exit)) => (RunStatus::Exited, Some(exit.0 as u8)),
        Err(None) => (RunStatus::Trapped, None),
    }
}

fn explain(
    status: RunStatus,
    error: &wasmtime::Error,
    spec: &RunSpec,
    names: &SettingNames,
) -> String {
    match (status, spec.limits.timeout) {
        (RunStatus::TimedOut, Some(timeout)) => {
            let timeout = humantime::format_duration(timeout);
            format!("timed out after {timeout}; {} sets the limit", names.timeout)
        }
        (RunStatus::Cancelled, _) => "cancelled".to_owned(),
        _ => {
            let cause = error.root_cause().to_string();
            format!("the guest trapped: {}", cause.trim_start_matches("wasm trap: "))
        }
    }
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
