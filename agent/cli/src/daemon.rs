//! What `offhost serve` and `offhost node` share.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::{Args, value_parser};
use offhost_api::Size;
use offhost_server::{MachineSettings, NatsSettings, PLAIN_NATS_FLAG, Root};
use tokio::sync::Notify;

use crate::flags::Jail;
use crate::grants::Guarded;
use crate::{exit, values};

/// Threads for blocking work other than runs.
const SPARE_THREADS: usize = 256;

#[derive(Args)]
pub struct Machine {
    /// Let deployments be granted folders under this one. May be repeated
    #[arg(long = "allow-dir", value_name = "DIR[:ro]", value_parser = values::root)]
    roots: Vec<Root>,
    #[command(flatten)]
    jail: Jail,
    /// The memory that runs may reserve, for guests and the CPU device [default: 3/4 of the machine's]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    memory: Option<Size>,
    /// Runs in progress at once on this machine
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u16).range(1..), help_heading = "Limits")]
    max_runs: u16,
    /// Processes to keep ready for each device, and workers for each of the 16 latest jobs
    #[arg(long, value_name = "N", default_value_t = 2, help_heading = "Limits")]
    warm: u8,
}

impl Machine {
    pub fn settings(self, guarded: &Guarded) -> Result<MachineSettings> {
        self.roots.iter().try_for_each(|root| guarded.check(&root.path, root.read_only))?;
        Ok(MachineSettings {
            roots: self.roots,
            jail: self.jail.policy(),
            memory: self.memory.unwrap_or(Size(offhost_device::machine_memory() / 4 * 3)),
            max_runs: self.max_runs.into(),
            warm: self.warm.into(),
        })
    }
}

#[derive(Args)]
pub struct Nats {
    /// The pool's NATS servers, separated by commas. Put a URL with a password or a token in the variable
    #[arg(
        long,
        env = "OFFHOST_NATS",
        hide_env_values = true,
        value_name = "URL",
        help_heading = "Pool"
    )]
    nats: Option<String>,
    /// A .creds file with a NATS user's JWT and key
    #[arg(long, value_name = "FILE", requires = "nats", help_heading = "Pool")]
    nats_credentials: Option<PathBuf>,
    /// Use TLS, and trust these PEM certificates instead of the system's
    #[arg(long, value_name = "FILE", requires = "nats", help_heading = "Pool")]
    nats_ca: Option<PathBuf>,
    /// Show NATS this PEM certificate chain
    #[arg(long, value_name = "FILE", requires_all = ["nats", "nats_key"], help_heading = "Pool")]
    nats_certificate: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", requires = "nats_certificate", help_heading = "Pool")]
    nats_key: Option<PathBuf>,
    /// Connect to NATS beyond loopback without TLS, because the network is safe
    #[arg(long = PLAIN_NATS_FLAG.trim_start_matches('-'), help_heading = "Pool")]
    allow_plain_nats: bool,
}

impl Nats {
    pub fn guard(&self, guarded: Guarded) -> Guarded {
        guarded
            .with_secret(self.nats_credentials.clone(), "the credentials for NATS")
            .with_secret(self.nats_key.clone(), "the key for NATS")
    }

    pub fn settings(self) -> Option<NatsSettings> {
        Some(NatsSettings {
            urls: self.nats?,
            credentials: self.nats_credentials,
            authority: self.nats_ca,
            identity: self.nats_certificate.zip(self.nats_key),
            allows_plain: self.allow_plain_nats,
        })
    }
}

/// Runs `serve`, which is notified of each signal that asks it to end.
pub fn run<F>(max_runs: u64, serve: impl FnOnce(Arc<Notify>) -> F) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let signals = Arc::new(Notify::new());
    let signalled = Arc::clone(&signals);
    exit::on_signals(move |_| signalled.notify_one())?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .max_blocking_threads(max_runs as usize + SPARE_THREADS)
        .build()?;
    // On a worker, a new connection needs no second thread to be woken.
    let served = runtime.block_on(runtime.spawn(serve(signals)));
    runtime.shutdown_background();
    served?
}
