//! The commands that are clients of an agent.

mod connection;
mod deploy;
mod downloads;
mod folder;
mod invoke;
mod listings;
mod logs;
mod manifest;
mod nodes;
mod tokens;
mod upload;
mod views;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Deploy the guest that a manifest describes
    Deploy(deploy::Deploy),
    /// Return a deployment to its previous revision
    Rollback(deploy::RollBack),
    /// Remove a deployment, and cancel its unfinished runs
    Undeploy(deploy::Undeploy),
    /// List deployments
    Deployments(listings::Deployments),
    /// List a deployment's revisions
    Revisions(listings::Revisions),
    /// Run a job, or send a request to a service
    Invoke(invoke::Invoke),
    /// List runs, the newest first
    Runs(listings::Runs),
    /// Print a run's output
    Logs(logs::Logs),
    /// Wait for a run, and download its files and report
    Fetch(downloads::Fetch),
    /// List a run's mappings
    Mappings(views::Mappings),
    /// Print a link that signs a browser in to the dashboard
    Dashboard(views::Dashboard),
    /// End a run
    Cancel(invoke::Cancel),
    /// Remove finished runs, with their logs and files
    Remove(invoke::Remove),
    /// List the nodes of a pool, or drain one
    Nodes(nodes::Nodes),
    /// Issue, list and revoke tokens
    #[command(subcommand)]
    Token(tokens::Command),
}

impl Command {
    /// Returns the exit status.
    pub fn execute(self) -> Result<u8> {
        match self {
            Self::Invoke(command) => return command.execute(),
            Self::Deploy(command) => command.execute(),
            Self::Rollback(command) => command.execute(),
            Self::Undeploy(command) => command.execute(),
            Self::Deployments(command) => command.execute(),
            Self::Revisions(command) => command.execute(),
            Self::Runs(command) => command.execute(),
            Self::Logs(command) => command.execute(),
            Self::Fetch(command) => command.execute(),
            Self::Mappings(command) => command.execute(),
            Self::Dashboard(command) => command.execute(),
            Self::Cancel(command) => command.execute(),
            Self::Remove(command) => command.execute(),
            Self::Nodes(command) => command.execute(),
            Self::Token(command) => command.execute(),
        }
        .map(|()| 0)
    }
}
