//! `offhost run-trusted`, with which an executable guest starts itself.

use std::env;

use anyhow::{Context, Result};
use clap::Args;
use offhost_api::Folder;

use crate::run::{Granted, Run};

#[derive(Args)]
pub struct RunTrusted {
    /// The guest, and then its own arguments
    #[arg(
        required = true,
        allow_hyphen_values = true,
        trailing_var_arg = true,
        value_name = "GUEST"
    )]
    command_line: Vec<String>,
    #[command(flatten)]
    devices: Granted,
}

impl RunTrusted {
    /// Returns the exit status.
    pub fn execute(self) -> Result<u8> {
        let everything = Folder { host: "/".into(), guest: "/".into(), read_only: false };
        Run::trusted(self.command_line, everything, environment()?, self.devices).execute()
    }
}

/// This process's variables. They include `PWD`, from which a guest's libc learns its working
/// folder.
fn environment() -> Result<Vec<(String, String)>> {
    let folder = env::current_dir().context("cannot find the working folder")?;
    let folder = folder.to_str().with_context(|| format!("the name of {folder:?} is not UTF-8"))?;
    let inherited = env::vars_os().filter(|(name, _)| name != "PWD").filter_map(|(name, value)| {
        let text = name.to_str().zip(value.to_str());
        if text.is_none() {
            tracing::warn!("the guest does not get the variable {name:?}, which is not UTF-8");
        }
        text.map(|(name, value)| (name.to_owned(), value.to_owned()))
    });
    Ok(inherited.chain([("PWD".to_owned(), folder.to_owned())]).collect())
}
