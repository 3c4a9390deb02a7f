//! `offhost nodes`.

use anyhow::Result;
use clap::{Args, Subcommand};
use offhost_api::{Name, NodeState, Size};
use ureq::http::Method;

use super::connection::{Client, Remote};
use crate::console::table;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Nodes {
    #[command(subcommand)]
    change: Option<Change>,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Change {
    /// Give a node no more runs, and move its services elsewhere. Its jobs go on
    Drain(Named),
    /// Let a drained node take runs again
    Resume(Named),
}

#[derive(Args)]
struct Named {
    /// The node
    name: Name,
    #[command(flatten)]
    remote: Remote,
}

impl Nodes {
    pub fn execute(self) -> Result<()> {
        match self.change {
            Some(Change::Drain(node)) => node.ask_to("drain"),
            Some(Change::Resume(node)) => node.ask_to("resume"),
            None => show(&self.remote, &list(&self.remote.connect()?)?),
        }
    }
}

impl Named {
    fn ask_to(&self, action: &str) -> Result<()> {
        let client = self.remote.connect()?;
        client.send(client.request(Method::POST, &format!("nodes/{}/{action}", self.name)), "")?;
        let mut nodes = list(&client)?;
        nodes.retain(|node| node.name == self.name);
        show(&self.remote, &nodes)
    }
}

fn list(client: &Client) -> Result<Vec<NodeState>> {
    client.list("nodes", "", usize::MAX)
}

fn show(remote: &Remote, nodes: &[NodeState]) -> Result<()> {
    let row = |node: &NodeState| {
        [
            node.name.to_string(),
            node.status.to_string(),
            node.devices.iter().map(ToString::to_string).collect::<Vec<_>>().join(","),
            format!("{} of {}", node.runs, node.max_runs),
            format!("{} of {}", Size(node.reserved_bytes), Size(node.memory_bytes)),
            node.version.clone(),
        ]
    };
    let heads = ["NODE", "STATUS", "DEVICES", "RUNS", "RESERVED", "VERSION"];
    remote.show(&nodes, |nodes| table(heads, nodes.iter().map(row)))
}
