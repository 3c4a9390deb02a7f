//! `offhost deployments`, `revisions` and `runs`.

use anyhow::Result;
use clap::Args;
use offhost_api::{Deployment, Name, Revision, Run, Time};

use super::connection::{Remote, escape};
use crate::console::table;

#[derive(Args)]
pub struct Deployments {
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub struct Revisions {
    /// The deployment
    name: Name,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub struct Runs {
    /// Only those of this deployment
    name: Option<Name>,
    /// Only those that the token of this name asked for
    #[arg(long, value_name = "NAME")]
    owner: Option<Name>,
    /// Only those with this outcome. An exit status other than 0 counts as failed
    #[arg(long, value_parser = ["queued", "running", "succeeded", "failed", "cancelled"])]
    outcome: Option<String>,
    /// Only those with this status, such as trapped or timed_out
    #[arg(long)]
    status: Option<String>,
    /// The most to list
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: usize,
    #[command(flatten)]
    remote: Remote,
}

/// A timestamp to the second.
fn moment(timestamp: &str) -> String {
    format!("{timestamp:.19}Z")
}

impl Deployments {
    pub fn execute(self) -> Result<()> {
        let all: Vec<Deployment> = self.remote.connect()?.list("deployments", "", usize::MAX)?;
        let row = |Deployment { name, kind, revision, module, updated_at, .. }: &_| {
            [
                name.to_string(),
                kind.to_string(),
                revision.to_string(),
                format!("{module:.12}"),
                moment(updated_at),
            ]
        };
        self.remote.show(&all, |all| {
            table(["NAME", "KIND", "REVISION", "MODULE", "UPDATED"], all.iter().map(row))
        })
    }
}

impl Revisions {
    pub fn execute(self) -> Result<()> {
        let (client, route) = (self.remote.connect()?, format!("deployments/{}", self.name));
        let current = client.get::<Deployment>(&route)?.revision;
        let all: Vec<Revision> = client.list(&format!("{route}/revisions"), "", usize::MAX)?;
        let row = |Revision { number, created_at, definition, .. }: &_| {
            let mark = if *number == current { " (current)" } else { "" };
            [
                format!("{number}{mark}"),
                definition.kind.to_string(),
                format!("{:.12}", definition.module),
                moment(created_at),
            ]
        };
        self.remote
            .show(&all, |all| table(["REVISION", "KIND", "MODULE", "CREATED"], all.iter().map(row)))
    }
}

impl Runs {
    pub fn execute(self) -> Result<()> {
        let filters = [
            ("deployment", self.name.as_ref().map(Name::as_str)),
            ("owner", self.owner.as_ref().map(Name::as_str)),
            ("outcome", self.outcome.as_deref()),
            ("status", self.status.as_deref()),
        ];
        let filters: String = filters
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{name}={}&", escape(value?))))
            .collect();
        let all: Vec<Run> = self.remote.connect()?.list("runs", &filters, self.limit)?;
        let heads = ["RUN", "DEPLOYMENT", "KIND", "OWNER", "STATUS", "DEVICES", "CREATED", "TOOK"];
        self.remote.show(&all, |all| table(heads, all.iter().map(run_row)))
    }
}

fn took(run: &Run) -> Option<String> {
    if run.end_unknown {
        return Some("unknown".into());
    }
    let time = |timestamp: &Option<String>| humantime::parse_rfc3339(timestamp.as_ref()?).ok();
    let took = time(&run.finished_at)?.duration_since(time(&run.started_at)?).ok()?;
    Some(Time(took).to_string())
}

fn run_row(run: &Run) -> [String; 8] {
    [
        run.id.to_string(),
        format!("{}@{}", run.deployment, run.revision),
        run.kind.to_string(),
        run.owner.to_string(),
        run.exit_code.map_or(run.status.to_string(), |code| format!("{} {code}", run.status)),
        run.devices.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
            + &run.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default(),
        moment(&run.created_at),
        took(run).unwrap_or_default(),
    ]
}
