//! `offhost upgrade-sdk` replaces a project's copy of the SDK.
//!
//! The old copy is deleted only if its checksums show that it holds nothing of the user's.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use walkdir::WalkDir;

use super::files::{self, Files};
use super::sdk::{self, Sdk};
use crate::console::{self, Plain};

const MAX_LISTED_FILES: usize = 10;

#[derive(Args)]
#[command(
    after_help = "If you changed or added files in offhost-sdk, the old copy is kept beside the new one."
)]
pub struct UpgradeSdk {
    /// The project's folder
    #[arg(value_name = "DIR", default_value = ".")]
    project: PathBuf,
}

impl UpgradeSdk {
    pub fn execute(self) -> Result<()> {
        let folder = self.project.join(sdk::FOLDER);
        ensure!(
            !folder.is_symlink(),
            "{folder:?} is a link; upgrade the project that it points into"
        );
        ensure!(
            folder.is_dir(),
            "there is no folder {folder:?}; run this in a Rust or C project from `offhost new` \
             (OpenMP and CUDA projects hold no copy of the SDK, and only need to be rebuilt)"
        );
        let old = read(&folder).with_context(|| format!("cannot read {folder:?}"))?;
        let new = Sdk::of_project(&self.project).files();
        if new.iter().all(|(path, contents)| old.get(path) == Some(contents)) {
            return console::print(&format!("{folder:?} is up to date\n"));
        }

        let backup = self.replace(&folder, &new)?;
        let mut message = format!("upgraded {folder:?} to offhost {}\n", env!("CARGO_PKG_VERSION"));
        match reason_to_keep(&old) {
            Some(reason) => message += &format!("the old copy is now {backup:?}, because {reason}"),
            None => fs::remove_dir_all(&backup).with_context(|| {
                format!("the SDK is upgraded, but {backup:?} cannot be removed")
            })?,
        }
        console::print(&message)
    }

    /// Puts the new copy in place, and returns the folder that the old one was moved to.
    fn replace(&self, folder: &Path, new: &Files) -> Result<PathBuf> {
        // The new copy is written in full first, so a failed write leaves the project as it was.
        let scratch = tempfile::tempdir_in(&self.project)
            .with_context(|| format!("cannot write in {:?}", self.project))?;
        let staged = scratch.path().join(sdk::FOLDER);
        files::write(&staged, new)?;

        let mut backup = folder.with_extension("old");
        for number in 2.. {
            if backup.symlink_metadata().is_err() {
                break;
            }
            backup.set_extension(format!("old-{number}"));
        }
        fs::rename(folder, &backup).with_context(|| format!("cannot move {folder:?}"))?;
        fs::rename(&staged, folder)
            .with_context(|| format!("cannot create {folder:?}; the old copy is now {backup:?}"))?;
        Ok(backup)
    }
}

/// Reads a copy. A link or a special file reads as empty, so it never passes for a file of the SDK.
fn read(folder: &Path) -> Result<Files> {
    let mut files = Files::new();
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        let (kind, path) = (entry.file_type(), entry.path());
        if !kind.is_dir() {
            let contents = if kind.is_file() { fs::read(path)? } else { Vec::new() };
            files.insert(path.strip_prefix(folder)?.into(), contents);
        }
    }
    Ok(files)
}

/// Says what the old copy may hold of the user's, if anything.
fn reason_to_keep(old: &Files) -> Option<String> {
    let Some(checksums) = old.get(Path::new(sdk::CHECKSUMS)) else {
        return Some(
            "it has no checksums to tell whether you edited it; if not, delete it\n".into(),
        );
    };
    let checksums = String::from_utf8_lossy(checksums);
    let original: HashSet<_> = checksums.lines().collect();
    let edited = old.iter().filter(|&(path, contents)| {
        path != sdk::CHECKSUMS && !original.contains(&*sdk::checksum_line(path, contents))
    });
    let mut lines: Vec<_> =
        edited.map(|(path, _)| format!("  {}\n", Plain(path.display()))).collect();
    if lines.len() > MAX_LISTED_FILES {
        let unlisted = lines.split_off(MAX_LISTED_FILES).len();
        lines.push(format!("  and {unlisted} more\n"));
    }
    (!lines.is_empty()).then(|| {
        format!(
            "you changed or added these files, and the new copy lacks that work:\n{}",
            lines.concat()
        )
    })
}
