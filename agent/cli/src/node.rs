//! `offhost node`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use offhost_api::{Name, Size, Time};
use offhost_server::NodeSettings;

use crate::daemon::{self, Machine, Nats};
use crate::grants::Guarded;
use crate::places;

#[derive(Args)]
#[command(mut_arg("nats", |nats| nats.required(true)))]
pub struct Node {
    /// What the pool calls it [default: this machine's host name]
    #[arg(long)]
    name: Option<Name>,
    /// Where to keep its cache and its runs' files [default: ~/.local/state/offhost/nodes/NAME]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// How long runs may go on after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "30s")]
    drain: Time,
    #[command(flatten)]
    machine: Machine,
    /// The disk space for modules and files. Those that runs are using stay even past it
    #[arg(long, value_name = "SIZE", default_value = "32GiB", help_heading = "Limits")]
    cache: Size,
    #[command(flatten)]
    nats: Nats,
}

fn host_name() -> Result<Name> {
    let name = rustix::system::uname().nodename().to_string_lossy().parse();
    name.map_err(anyhow::Error::msg).context("the host name will not do; give --name")
}

impl Node {
    pub fn execute(self) -> Result<()> {
        let name = self.name.map_or_else(host_name, Ok)?;
        let settings = NodeSettings {
            state: self
                .state
                .map_or_else(|| places::in_state(&format!("nodes/{name}"), "--state"), Ok)?,
            name,
            machine: self.machine.settings(&self.nats.guard(Guarded::usual()))?,
            nats: self.nats.settings().context("give --nats")?,
            cache: self.cache,
            drain: self.drain,
        };
        daemon::run(settings.machine.max_runs, async |signals| {
            let node = tokio::select! {
                started = offhost_server::Node::start(settings) => started?,
                () = signals.notified() => return Ok(()),
            };
            node.serve(signals.notified(), async { signals.notified().await }).await
        })
    }
}
