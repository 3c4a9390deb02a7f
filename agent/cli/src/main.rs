//! The `offhost` command.

mod cc;
mod client;
mod console;
mod daemon;
mod devices;
mod doctor;
mod exit;
mod flags;
mod grants;
mod input;
mod inspect;
mod kernels;
mod node;
mod places;
mod profile;
mod project;
mod run;
mod serve;
mod setup;
mod summary;
mod trusted;
mod values;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use offhost_device::tracer;
use offhost_openmp::Language;
use offhost_sandbox::{COMPILER_ROLE, WORKER_ROLE, compiler_process, worker};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::exit::REFUSED;

/// Runs untrusted accelerator programs.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How much offhost logs to stderr: off, error, warn, info or debug [default: warn; info for serve and node]
    #[arg(
        long,
        global = true,
        env = "OFFHOST_LOG",
        value_name = "LEVEL",
        help_heading = "Logging"
    )]
    log: Option<LevelFilter>,
    /// Log as JSON, an object to a line
    #[arg(long, global = true, help_heading = "Logging")]
    log_json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run a guest once
    Run(run::Run),
    /// Run a guest that you trust as a native program: it gets all your files and variables
    RunTrusted(trusted::RunTrusted),
    /// Create a guest project in Rust, C, OpenMP or CUDA
    New(project::New),
    /// Replace a project's copy of the SDK with the one in this offhost
    UpgradeSdk(project::UpgradeSdk),
    /// Compile the kernels of a C guest for every device
    Kernels(kernels::Kernels),
    /// Compile a C program with OpenMP offloading into a guest
    Cc(cc::Cc),
    /// The same for C++
    #[command(name = "c++")]
    Cxx(cc::Cc),
    /// Compile a CUDA program into a guest, with nvcc's options
    Nvcc(cc::Cc),
    /// Install what the compilers need, in your own folder
    Setup(setup::Setup),
    /// List this machine's devices, and say why a back end has none
    Devices(devices::ListDevices),
    /// Say what is missing for each kind of guest and device, and how to install it
    Doctor(doctor::Doctor),
    /// Show what a device image or a guest holds
    Inspect(inspect::Inspect),
    /// Start an agent, which runs the guests that are deployed to it
    Serve(serve::Serve),
    /// Lend this machine to the pool of an agent
    Node(node::Node),
    #[command(flatten)]
    Client(client::Command),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    fn start_logging(&self) {
        let is_agent = matches!(self.command, Command::Serve(_) | Command::Node(_));
        let level =
            self.log.unwrap_or(if is_agent { LevelFilter::INFO } else { LevelFilter::WARN });
        let logger = tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_target(false)
            .with_max_level(level);
        // A log that cannot be written must not end the agent.
        let logger = logger.log_internal_errors(false);
        // The NATS client says the same as offhost does, and its URLs may hold passwords.
        let own = Targets::new().with_default(level).with_target("async_nats", LevelFilter::OFF);
        match (self.log_json, is_agent) {
            (true, _) => logger.json().flatten_event(true).finish().with(own).init(),
            (false, true) => logger.finish().with(own).init(),
            (false, false) => logger.without_time().finish().with(own).init(),
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "offhost", &mut script);
    console::print(&String::from_utf8_lossy(&script))
}

/// Becomes a child of the agent, if started as one. Parsing flags would slow every run's start.
fn take_role() {
    let mut arguments = std::env::args_os().skip(1).map(|word| word.into_string().ok());
    let (role, parent) = (arguments.next().flatten(), arguments.next().flatten());
    match (role.as_deref(), parent.and_then(|parent| parent.parse().ok())) {
        (Some(offhost_device::ROLE), Some(parent)) => offhost_device::serve(parent),
        (Some(tracer::ROLE), Some(parent)) => tracer::serve(parent),
        (Some(COMPILER_ROLE), Some(parent)) => compiler_process::serve(parent),
        (Some(WORKER_ROLE), Some(parent)) => worker::serve(parent),
        _ => {}
    }
}

fn main() -> ExitCode {
    take_role();
    let cli = match Cli::try_parse_from(cc::command_line()) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return ExitCode::from(if usage.use_stderr() { REFUSED } else { 0 });
        }
    };
    cli.start_logging();

    let status = match cli.command {
        Command::Run(run) => run.execute(),
        Command::RunTrusted(run) => run.execute(),
        Command::New(new) => new.execute().map(|()| 0),
        Command::UpgradeSdk(upgrade) => upgrade.execute().map(|()| 0),
        Command::Kernels(kernels) => kernels.execute(),
        Command::Setup(setup) => setup.execute().map(|()| 0),
        Command::Doctor(doctor) => doctor.execute(),
        Command::Cc(cc) => cc.execute(Language::C),
        Command::Cxx(cc) => cc.execute(Language::Cxx),
        Command::Nvcc(cc) => cc.execute(Language::Cuda),
        Command::Devices(devices) => devices.execute().map(|()| 0),
        Command::Inspect(inspect) => inspect.execute().map(|()| 0),
        Command::Serve(serve) => serve.execute().map(|()| 0),
        Command::Node(node) => node.execute().map(|()| 0),
        Command::Client(command) => command.execute(),
        Command::Completions { shell } => print_completions(shell).map(|()| 0),
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        console::say(format_args!("{error:#}"));
        REFUSED
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Cli::command().debug_assert();
    }
}
