//! `offhost new` creates a project from a template.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Result, ensure};
use clap::Args;
use include_dir::{Dir, include_dir};

use super::files;
use super::sdk::{self, Sdk};
use crate::console;

static RUST: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/rust");
static C: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/c");
static OPENMP: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/openmp");
static CUDA: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/cuda");

/// Cargo reserves the first four for its own folders, and the rest are the SDK's crates.
#[rustfmt::skip]
const RESERVED_NAMES: [&str; 9] = [
    "build", "deps", "examples", "incremental",
    "offhost-abi", "offhost-build", "offhost-c", "offhost-derive", "offhost-guest",
];

#[derive(Args)]
pub struct New {
    /// The folder to create. The guest is named after it
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// Write it in C with offhost's own headers, instead of Rust
    #[arg(long, group = "language")]
    c: bool,
    /// Write it in C with OpenMP
    #[arg(long, group = "language")]
    openmp: bool,
    /// Write it in CUDA
    #[arg(long, group = "language")]
    cuda: bool,
}

impl New {
    pub fn execute(self) -> Result<()> {
        let (template, sdk) = match self {
            Self { c: true, .. } => (&C, Some(Sdk::C)),
            Self { openmp: true, .. } => (&OPENMP, None),
            Self { cuda: true, .. } => (&CUDA, None),
            _ => (&RUST, Some(Sdk::Rust)),
        };
        let (folder, uses_make) = (self.folder, template.contains("Makefile"));
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        ensure!(
            is_plain && name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.len() <= 64,
            "{name:?} is not a valid name: use up to 64 of a-z, A-Z, 0-9, `-` and `_`, and start with a letter"
        );
        ensure!(
            uses_make || !RESERVED_NAMES.contains(&&*name),
            "cargo does not allow a program called {name:?}"
        );
        let is_taken = fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some());
        ensure!(!is_taken, "{folder:?} already holds files");

        let offhost = match own_command()?.to_string_lossy() {
            path if uses_make => quote_for_make(&path),
            // A JSON string is also a valid TOML string.
            path => serde_json::to_string(&path)?,
        };
        let project = files::render(template, &[("@NAME@", &name), ("@OFFHOST@", &offhost)]);
        files::write(&folder, &project)?;
        if let Some(sdk) = sdk {
            files::write(&folder.join(sdk::FOLDER), &sdk.files())?;
        }
        let run = if uses_make { "make run" } else { "cargo run" };
        console::print(&format!("created {folder:?}; build and run it there with `{run}`\n"))
    }
}

/// Returns the command that starts this binary: `offhost` if the `PATH` finds it, or its full path.
fn own_command() -> Result<PathBuf> {
    let (own, path) = (env::current_exe()?, env::var_os("PATH").unwrap_or_default());
    let found =
        env::split_paths(&path).find_map(|folder| folder.join("offhost").canonicalize().ok());
    Ok(if found.as_ref() == Some(&own) { "offhost".into() } else { own })
}

fn quote_for_make(path: &str) -> String {
    format!("'{}'", path.replace('\'', r"'\''").replace('$', "$$").replace('#', r"\#"))
}
