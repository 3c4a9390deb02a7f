//! The `offhost` command.

mod console;
mod devices;
mod inspect;
mod run;
mod values;

use std::io::Read;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, Parser, Subcommand};
use offhost_device::JailPolicy;
use offhost_sandbox::compiler;
use tracing_subscriber::filter::LevelFilter;

/// The exit status when offhost itself refuses or fails, as with `timeout` and `docker run`.
const REFUSED: u8 = 125;

/// Runs untrusted accelerator programs.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How much offhost logs to stderr: off, error, warn, info or debug
    #[arg(long, global = true, env = "OFFHOST_LOG", default_value = "warn", value_name = "LEVEL")]
    log: LevelFilter,
}

#[derive(Subcommand)]
enum Command {
    /// Run a guest once
    Run(run::Run),
    /// List this machine's devices, and say why a back end has none
    Devices(devices::Devices),
    /// Show what a device image or a guest holds
    Inspect(inspect::Inspect),
    #[command(name = offhost_device::ROLE, hide = true)]
    DeviceProcess { parent: u32 },
    #[command(name = compiler::ROLE, hide = true)]
    CompilerProcess { parent: u32 },
}

#[derive(Args)]
struct Jail {
    /// Start devices even where Linux lacks Landlock or seccomp; for trusted kernels only
    #[arg(long = offhost_device::WEAK_JAIL_FLAG.trim_start_matches('-'))]
    accept_weak_jail: bool,
}

impl Jail {
    fn policy(&self) -> JailPolicy {
        if self.accept_weak_jail { JailPolicy::BestEffort } else { JailPolicy::Required }
    }
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return ExitCode::from(if usage.use_stderr() { REFUSED } else { 0 });
        }
    };
    let logger = tracing_subscriber::fmt().with_writer(std::io::stderr).without_time();
    logger.with_target(false).with_max_level(cli.log).init();

    let status = match cli.command {
        Command::Run(run) => run.execute(),
        Command::Devices(devices) => devices.execute().map(|()| 0),
        Command::Inspect(inspect) => inspect.execute().map(|()| 0),
        Command::DeviceProcess { parent } => offhost_device::serve(parent),
        Command::CompilerProcess { parent } => compiler::serve(parent),
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        console::say(format_args!("{error:#}"));
        REFUSED
    }))
}

/// Reads a guest or an image, and stops at once where the file is too large or has no end.
fn read_input(path: &Path) -> anyhow::Result<Vec<u8>> {
    let limit = compiler::MAX_MODULE_BYTES;
    let read = || {
        let file = std::fs::File::open(path)?;
        let too_large = || anyhow::anyhow!("it is over the limit of {}", bytesize::ByteSize(limit));
        let size = file.metadata()?.len();
        anyhow::ensure!(size <= limit, too_large());
        let mut bytes = Vec::with_capacity(size as usize);
        anyhow::ensure!(file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit, too_large());
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
