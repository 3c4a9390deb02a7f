//! Where offhost keeps a user's files, by the XDG conventions.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7410";

fn own_folder(variable: &str, default: &str) -> Option<PathBuf> {
    let chosen = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(std::env::home_dir()?.join(default)))?.join("offhost"))
}

pub fn cache() -> Option<PathBuf> {
    own_folder("XDG_CACHE_HOME", ".cache")
}

pub fn for_openmp() -> offhost_openmp::Folders {
    offhost_openmp::Folders { data: own_folder("XDG_DATA_HOME", ".local/share"), cache: cache() }
}

pub fn module_cache() -> Option<PathBuf> {
    Some(cache()?.join("modules"))
}

pub fn state() -> Option<PathBuf> {
    own_folder("XDG_STATE_HOME", ".local/state")
}

/// `flag` is what the user can give instead.
pub fn in_state(name: &str, flag: &str) -> Result<PathBuf> {
    Ok(state().with_context(|| format!("there is no home folder; give {flag}"))?.join(name))
}

/// Where a token comes from. No flag takes one, since other users can read a command line.
#[derive(Args)]
pub struct TokenSource {
    /// The token's file, unless OFFHOST_TOKEN is set [default: ~/.local/state/offhost/token]
    #[arg(long, env = "OFFHOST_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
}

impl TokenSource {
    pub fn in_environment() -> Option<String> {
        Some(std::env::var("OFFHOST_TOKEN").ok()?.trim().to_owned())
            .filter(|token| !token.is_empty())
    }

    pub fn path(&self) -> Result<PathBuf> {
        self.token_file.clone().map_or_else(|| in_state("token", "--token-file"), Ok)
    }

    pub fn read_file(&self) -> Result<String> {
        let path = self.path()?;
        let text = std::fs::read_to_string(&path)
            .with_context(|| format!("cannot read the token in {path:?}"))?;
        let token = text.trim_start_matches('\u{feff}').trim();
        anyhow::ensure!(!token.is_empty(), "the token in {path:?} is empty");
        Ok(token.to_owned())
    }
}
