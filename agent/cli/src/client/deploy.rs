//! `offhost deploy`, `rollback` and `undeploy`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use offhost_api::{Code, Deployed, Deployment, Name, Problem, Rollback};
use ureq::http::Method;

use super::connection::{self, Remote};
use super::manifest::Manifest;

#[derive(Args)]
pub struct Deploy {
    /// A TOML manifest, or a folder with an offhost.toml
    #[arg(default_value = ".")]
    manifest: PathBuf,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub struct RollBack {
    /// The deployment
    name: Name,
    /// Go to this revision instead
    #[arg(long, value_name = "REVISION")]
    to: Option<u64>,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub struct Undeploy {
    /// The deployment
    name: Name,
    #[command(flatten)]
    remote: Remote,
}

fn describe(
    Deployed { deployment: Deployment { name, revision, .. }, changed }: &Deployed,
) -> String {
    format!("{name} is {} at revision {revision}\n", if *changed { "now" } else { "unchanged" })
}

impl Deploy {
    pub fn execute(self) -> Result<()> {
        let manifest = Manifest::read(&self.manifest)?;
        let (client, name, definition) = manifest.upload(|| self.remote.connect())?;
        let deployed = client
            .exchange(client.request(Method::PUT, &format!("deployments/{name}")), &definition);
        let deployed = deployed.map_err(|error| match error.downcast_ref() {
            Some(Problem { field: Some(field), message, .. }) => manifest.blame(field, message),
            // A service that does not start.
            Some(Problem { code: Code::Unusable, message, .. }) => {
                manifest.blame("module", message)
            }
            _ => error,
        })?;
        self.remote.show(&deployed, describe)
    }
}

impl RollBack {
    pub fn execute(self) -> Result<()> {
        let client = self.remote.connect()?;
        let request = client.request(Method::POST, &format!("deployments/{}/rollback", self.name));
        self.remote.show(&client.exchange(request, &Rollback { revision: self.to })?, describe)
    }
}

impl Undeploy {
    pub fn execute(self) -> Result<()> {
        let removed: Deployment = connection::parse(
            self.remote.connect()?.delete(&format!("deployments/{}", self.name))?,
        )?;
        self.remote.show(&removed, |removed| format!("{} is undeployed\n", removed.name))
    }
}
