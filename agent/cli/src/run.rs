//! `offhost run`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use offhost_device::DeviceId;
use offhost_sandbox::{
    Compiler, Folder, Limits, Report, RunSpec, SettingNames, Stdin, Stop, Surroundings,
};
use offhost_server::model::{Size, Time};

use crate::console::{self, Console};
use crate::exit::Interruption;
use crate::{Jail, places, values};

const FLAGS: SettingNames = SettingNames {
    timeout: "--timeout",
    memory: "--memory",
    device_memory: "--device-memory",
    written: "nothing",
};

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
    #[arg(long = "dir", value_name = "HOST::GUEST[:ro]")]
    folders: Vec<Folder>,
    /// Set a variable in the guest's environment. May be repeated
    #[arg(long = "env", value_name = "NAME=VALUE", value_parser = values::variable)]
    environment: Vec<(String, String)>,
    /// End the guest after this time, such as 5s [default: never]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Time>,
    /// Limit the guest's memory, such as 1GiB [default: the machine's]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// Limit its memory on each device [default: the device's]
    #[arg(long, value_name = "SIZE")]
    device_memory: Option<Size>,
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
        let cancelled = stop.clone();
        let interruption = Interruption::watch(move || cancelled.cancel())?;
        match self.run(wasm, &stop) {
            Ok(report) => {
                Ok(interruption.exit_status_after(report.status.into(), report.exit_code))
            }
            Err(error) => interruption.exit_status().ok_or(error),
        }
    }

    fn run(&self, wasm: Vec<u8>, stop: &Stop) -> Result<Report> {
        let guest = Compiler::new(places::module_cache())?.compile(&wasm, stop);
        let guest = guest.with_context(|| self.guest.display().to_string())?;
        drop(wasm);
        // Made beforehand, so that a wrong path does not cost a long run's report.
        let unwritable = |path: &PathBuf| format!("cannot write the report to {}", path.display());
        let create = |path| File::create(path).with_context(|| unwritable(path));
        let file = self.report.as_ref().map(create).transpose()?;

        let surroundings = Surroundings {
            log: Arc::new(Console),
            stop: stop.clone(),
            jail: self.jail.policy(),
            settings: FLAGS,
            stdin: Stdin::Inherited,
            requests: None,
            warm: Vec::new(),
            lease: None,
        };
        let report = offhost_sandbox::run(&guest, &self.spec(), surroundings)?;
        report.summary().iter().for_each(|line| console::say_unless_stalled(line, stop));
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
                timeout: self.timeout.map(|time| time.0),
                memory_bytes: self.memory.map(|size| size.0),
                device_memory_bytes: self.device_memory.map(|size| size.0),
                cores: self.cores,
                written_bytes: None,
            },
            time_kernels: self.report.is_some(),
        }
    }
}

fn write_report(file: File, report: &Report) -> Result<()> {
    let mut file = BufWriter::new(file);
    serde_json::to_writer_pretty(&mut file, report)?;
    writeln!(file)?;
    Ok(file.flush()?)
}
