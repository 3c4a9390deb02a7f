//! `offhost token`.

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use offhost_api::{Name, NewToken, Role, Token};
use ureq::http::Method;

use super::connection::Remote;
use crate::console::table;

#[derive(Subcommand)]
pub enum Command {
    /// Make a token and print it. It cannot be shown again
    Issue(Issue),
    /// List the issued tokens
    List(Remote),
    /// Make a token invalid, and end its runs and services. Its deployments and finished runs stay
    Revoke {
        /// The token's name
        name: Name,
        #[command(flatten)]
        remote: Remote,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("role").required(true)))]
pub struct Issue {
    /// Whose it is
    name: Name,
    /// It sees everything, and changes nothing
    #[arg(long, group = "role")]
    view: bool,
    /// It invokes only these deployments
    #[arg(long, group = "role", value_name = "NAME,...", value_delimiter = ',')]
    invoke: Vec<Name>,
    /// It deploys and invokes under its own name
    #[arg(long, group = "role")]
    deploy: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::Issue(Issue { name, view, invoke, deploy, remote }) => {
                let role = if view {
                    Role::View
                } else if deploy {
                    Role::Deploy
                } else {
                    Role::Invoke
                };
                let (client, token) =
                    (remote.connect()?, Token { name, role, deployments: invoke });
                let issued: NewToken =
                    client.exchange(client.request(Method::POST, "tokens"), &token)?;
                remote.show(&issued, |issued| format!("{}\n", issued.secret))
            }
            Self::List(remote) => {
                let all: Vec<Token> = remote.connect()?.list("tokens", "", usize::MAX)?;
                let row = |Token { name, role, deployments }: &_| {
                    [
                        name.to_string(),
                        role.to_string(),
                        deployments.iter().map(Name::as_str).collect::<Vec<_>>().join(","),
                    ]
                };
                remote.show(&all, |all| table(["NAME", "ROLE", "DEPLOYMENTS"], all.iter().map(row)))
            }
            Self::Revoke { name, remote } => {
                remote.connect()?.delete(&format!("tokens/{name}"))?;
                remote.show(&serde_json::json!({"name": name}), |_| format!("{name} is revoked\n"))
            }
        }
    }
}
