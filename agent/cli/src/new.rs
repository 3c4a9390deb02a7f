//! `offhost new`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::console;

type Files = &'static [(&'static str, &'static str)];

include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// Cargo keeps the first four for folders of its own, and the rest are the SDK's crates.
#[rustfmt::skip]
const RESERVED_NAMES: [&str; 9] = [
    "build", "deps", "examples", "incremental",
    "offhost-abi", "offhost-build", "offhost-derive", "offhost-guest", "offhost-image",
];

#[derive(Args)]
pub struct New {
    /// The folder to make, whose name the guest takes
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// Write it in C with OpenMP, and not in Rust
    #[arg(long)]
    openmp: bool,
    /// Write it in CUDA
    #[arg(long, conflicts_with = "openmp")]
    cuda: bool,
}

impl New {
    pub fn execute(self) -> Result<()> {
        let Self { folder, openmp, cuda } = self;
        let uses_make = openmp || cuda;
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        ensure!(
            is_plain && name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.len() <= 64,
            "{name:?} is no name: use up to 64 of a-z, A-Z, 0-9, `-` and `_`, and start with a letter"
        );
        ensure!(
            uses_make || !RESERVED_NAMES.contains(&&*name),
            "cargo allows no program called {name:?}"
        );
        let is_taken = fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some());
        ensure!(!is_taken, "{folder:?} already holds files");

        let offhost = match own_command()?.to_string_lossy() {
            path if uses_make => format!(
                "'{path}'",
                path = path.replace('\'', r"'\''").replace('$', "$$").replace('#', r"\#")
            ),
            // TOML reads JSON's strings.
            path => serde_json::to_string(&path)?,
        };
        let template = match (openmp, cuda) {
            (true, _) => OPENMP,
            (_, true) => CUDA,
            _ => RUST,
        };
        for (path, text) in template {
            write(
                &folder.join(path),
                &text.replace("@NAME@", &name).replace("@OFFHOST@", &offhost),
            )?;
        }
        if !uses_make {
            write_sdk(&folder.join("offhost-sdk"))?;
        }
        let run = if uses_make { "make run" } else { "cargo run" };
        console::print(&format!("made {folder:?}; there, `{run}` builds and runs it\n"))
    }
}

/// The SDK travels in this binary, so a project gets the one that suits it with no download.
fn write_sdk(folder: &Path) -> Result<()> {
    SDK.iter().try_for_each(|&(path, text)| {
        // The workspace's manifest is wanted for what its members inherit, and not for their list.
        let members = text.find("members = [").zip(text.find("[workspace.package]"));
        let (start, end) = if path == "Cargo.toml" {
            members.context("the SDK has no list of members")?
        } else {
            (0, 0)
        };
        write(&folder.join(path), &[&text[..start], &text[end..]].concat())
    })
}

/// How a project can start this very binary.
fn own_command() -> Result<PathBuf> {
    let (own, path) = (env::current_exe()?, env::var_os("PATH").unwrap_or_default());
    let found =
        env::split_paths(&path).find_map(|folder| folder.join("offhost").canonicalize().ok());
    Ok(if found.as_ref() == Some(&own) { "offhost".into() } else { own })
}

fn write(path: &Path, text: &str) -> Result<()> {
    let written =
        fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, text));
    written.with_context(|| format!("cannot write {path:?}"))
}
