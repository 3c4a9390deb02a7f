//! The copy of the SDK that a project holds.
//!
//! The SDK is embedded in this binary, so a project gets the matching version without a download.

use std::path::Path;

use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};

use super::files::{self, Files};

/// The copy's folder in a project.
pub const FOLDER: &str = "offhost-sdk";
/// The file that lists the others as `sha256sum` does. An upgrade finds the user's edits with it.
pub const CHECKSUMS: &str = "SHA256SUMS";
/// Projects name the crates below this folder in their `Cargo.toml`, so it must not move.
const CRATES: &str = "guest-sdk";

/// The crates' own manifests inherit from offhost's workspace, so the copy gets these instead.
static MANIFESTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/sdk");

/// What a project needs of the SDK.
#[derive(Clone, Copy)]
pub enum Sdk {
    /// Only the headers.
    C,
    /// The headers and the crates.
    Rust,
}

impl Sdk {
    /// Tells which kind of copy a project has.
    pub fn of_project(project: &Path) -> Self {
        let has_crates = project.join(FOLDER).join(CRATES).join("rust").exists();
        if has_crates || project.join("Cargo.toml").exists() { Self::Rust } else { Self::C }
    }

    /// Returns the files of the copy, with their list of checksums.
    pub fn files(self) -> Files {
        let mut files = headers();
        if let Self::Rust = self {
            files.extend(crates());
        }
        let in_copy = files.into_iter().map(|(path, bytes)| (Path::new(CRATES).join(path), bytes));
        let mut files: Files = in_copy.collect();
        let lines = files.iter().map(|(path, contents)| checksum_line(path, contents) + "\n");
        files.insert(CHECKSUMS.into(), lines.collect::<String>().into());
        files
    }
}

pub fn checksum_line(path: &Path, contents: &[u8]) -> String {
    format!("{}  {}", hex::encode(Sha256::digest(contents)), path.display())
}

fn headers() -> Files {
    offhost_c::headers().map(|(path, bytes)| (Path::new("c").join(path), bytes.into())).collect()
}

fn crates() -> Files {
    let mut files = files::render(&MANIFESTS, &[("@VERSION@", env!("CARGO_PKG_VERSION"))]);
    files.insert("derive/src/lib.rs".into(), offhost_derive::source!().into());
    for (folder, sources) in [
        ("abi/src", &offhost_abi::SOURCES),
        ("build/src", &offhost_build::SOURCES),
        ("c/src", &offhost_c::SOURCES),
        ("rust/src", &offhost_guest::SOURCES),
    ] {
        for file in files::walk(sources) {
            files.insert(Path::new(folder).join(file.path()), file.contents().into());
        }
    }
    files
}
