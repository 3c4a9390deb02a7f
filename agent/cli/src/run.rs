//! `offhost run`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use offhost_device::DeviceId;
use offhost_sandbox::{
    Compiler, Folder, Limits, Report, RunSpec, RunStatus, SettingNames, Stop, Surroundings,
};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::console::{self, Console};
use crate::{Jail, values};

const TIMED_OUT: u8 = 124;
const TRAPPED: u8 = 134;
const FINDINGS_SHOWN: usize = 5;

const FLAGS: SettingNames =
    SettingNames { timeout: "--timeout", memory: "--memory", device_memory: "--device-memory" };

#[derive(Args)]
pub struct Run {
    /// A WebAssembly module for WASI preview 1
    guest: PathBuf,
    /// The guest's own arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
    /// Grant a device: cpu or cuda:N. May be repeated
    #[arg(long = "device", value_name = "ID", default_value = "cpu")]
    devices: Vec<DeviceId>,
    /// Grant a folder. May be repeated
    #[arg(long = "dir", value_name = "HOST::GUEST[:ro]", value_parser = values::folder)]
    folders: Vec<Folder>,
    /// Set a variable in the guest's environment. May be repeated
    #[arg(long = "env", value_name = "NAME=VALUE", value_parser = values::variable)]
    environment: Vec<(String, String)>,
    /// End the guest after this time, such as 5s [default: never]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    timeout: Option<Duration>,
    /// Limit the guest's memory, such as 1GiB [default: the machine's]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    memory: Option<u64>,
    /// Limit its memory on each device [default: the device's]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    device_memory: Option<u64>,
    /// Run CPU kernels on at most this many cores [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cores: Option<u32>,
    /// Write the run's report to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    jail: Jail,
}

impl Run {
    /// Gives the status to exit with.
    pub fn execute(self) -> Result<u8> {
        let wasm = crate::read_input(&self.guest)?;
        let stop = Stop::default();
        let signal = cancel_on_signal(stop.clone())?;
        let ran = self.run(wasm, &stop);
        let status = ran.as_ref().map(|report| (report.status, report.exit_code));
        Ok(match (status, signal.get()) {
            (Ok((_, Some(code))), _) => code,
            (Ok((RunStatus::TimedOut, _)), _) => TIMED_OUT,
            (Ok((RunStatus::Cancelled, _)) | Err(_), Some(signal)) => 128 + signal,
            _ => ran.map(|_| TRAPPED)?,
        })
    }

    fn run(&self, wasm: Vec<u8>, stop: &Stop) -> Result<Report> {
        let guest = Compiler::new(cache_folder())?.compile(&wasm, stop);
        let guest = guest.with_context(|| self.guest.display().to_string())?;
        drop(wasm);
        // Made beforehand, so that a wrong path does not cost a long run's report.
        let unwritable = |path: &PathBuf| format!("cannot write the report to {}", path.display());
        let create = |path| File::create(path).with_context(|| unwritable(path));
        let file = self.report.as_ref().map(create).transpose()?;

        let (log, jail) = (Arc::new(Console), self.jail.policy());
        let surroundings = Surroundings { log, stop: stop.clone(), jail, settings: FLAGS };
        let report = offhost_sandbox::run(&guest, &self.spec(), &surroundings)?;
        summarise(&report, stop);
        if let Some((file, path)) = file.zip(self.report.as_ref()) {
            write_report(file, &report).with_context(|| unwritable(path))?;
        }
        Ok(report)
    }

    fn spec(&self) -> RunSpec {
        // The guest learns its own name, but not where it is kept.
        let name = self.guest.file_name().unwrap_or_default().to_string_lossy().into_owned();
        RunSpec {
            arguments: [name].into_iter().chain(self.arguments.iter().cloned()).collect(),
            environment: self.environment.clone(),
            folders: self.folders.clone(),
            devices: self.devices.clone(),
            limits: Limits {
                timeout: self.timeout,
                memory_bytes: self.memory,
                device_memory_bytes: self.device_memory,
                cores: self.cores,
            },
            time_kernels: self.report.is_some(),
        }
    }
}

fn cache_folder() -> Option<PathBuf> {
    let chosen =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("offhost/modules"))
}

/// The first signal cancels the run, which still gets its report. The result holds its number.
fn cancel_on_signal(stop: Stop) -> Result<Arc<OnceLock<u8>>> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let first = Arc::new(OnceLock::new());
    let seen = Arc::clone(&first);
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        for signal in signals.forever() {
            if seen.set(signal as u8).is_err() {
                std::process::exit(128 + signal);
            }
            stop.cancel();
        }
    })?;
    Ok(first)
}

fn write_report(file: File, report: &Report) -> Result<()> {
    let mut file = BufWriter::new(file);
    serde_json::to_writer_pretty(&mut file, report)?;
    writeln!(file)?;
    Ok(file.flush()?)
}

fn summarise(report: &Report, stop: &Stop) {
    let mut lines: Vec<_> = report.message.iter().cloned().collect();
    if report.status == RunStatus::Trapped {
        lines.extend(report.backtrace.iter().map(|function| format!("  in {function}")));
    }
    lines.extend(report.device_faults.iter().map(ToString::to_string));
    lines.extend(report.warnings.iter().cloned());
    lines
        .extend(report.findings.iter().take(FINDINGS_SHOWN).map(|finding| finding.message.clone()));
    if report.findings.len() > FINDINGS_SHOWN {
        lines.push(format!(
            "--report lists {} more findings",
            report.findings.len() - FINDINGS_SHOWN
        ));
    }
    lines.iter().for_each(|line| console::say_unless_stalled(line, stop));
}
