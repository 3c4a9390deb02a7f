//! The state folder.
//!
//! | Path | Holds |
//! |---|---|
//! | `offhost.db` | tokens, deployments, revisions, runs, and who uploaded what |
//! | `blobs/DIGEST` | uploads |
//! | `trees/DIGEST/` | the files of revisions, as links to those |
//! | `runs/ID/` | a run's inputs, log, outputs, report, last view and trace |
//! | `compiled/` | the cache of compiled modules |
//! | `scratch/` | what is not yet complete |
//!
//! A file is complete before the database names it, and is removed only after it no longer does.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::bail;

use crate::model::{Digest, RunId};

pub struct Layout {
    pub root: PathBuf,
    _lock: File,
}

impl Layout {
    /// Makes the folder if need be, and keeps other agents out of it.
    pub fn lock(root: &Path) -> anyhow::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        let lock = File::options().create(true).append(true).open(root.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another agent is using it"),
            locked => locked?,
        }
        Ok(Self { root: root.canonicalize()?, _lock: lock })
    }

    /// Call it once the state is known to be of a version that this agent may change.
    pub fn prepare(&self) -> io::Result<()> {
        remove(&self.scratch());
        let folders = [self.blobs(), self.trees(), self.runs(), self.scratch()];
        folders
            .iter()
            .try_for_each(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder))
    }

    pub fn database(&self) -> PathBuf {
        self.root.join("offhost.db")
    }

    pub fn compiled(&self) -> PathBuf {
        self.root.join("compiled")
    }

    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch")
    }

    pub fn blobs(&self) -> PathBuf {
        self.root.join("blobs")
    }

    pub fn blob(&self, digest: &Digest) -> PathBuf {
        self.blobs().join(digest.as_str())
    }

    pub fn trees(&self) -> PathBuf {
        self.root.join("trees")
    }

    pub fn runs(&self) -> PathBuf {
        self.root.join("runs")
    }

    pub fn run(&self, id: RunId) -> RunFolder {
        RunFolder(self.runs().join(id.to_string()))
    }
}

/// What one run has on disk.
#[derive(Clone)]
pub struct RunFolder(pub PathBuf);

impl RunFolder {
    pub fn stdin(&self) -> PathBuf {
        self.0.join("stdin")
    }

    pub fn inputs(&self) -> PathBuf {
        self.0.join("in")
    }

    pub fn outputs(&self) -> PathBuf {
        self.0.join("out")
    }

    pub fn report(&self) -> PathBuf {
        self.0.join("report.json")
    }

    pub fn view(&self) -> PathBuf {
        self.0.join("view.json")
    }

    pub fn trace(&self) -> PathBuf {
        self.0.join("trace.json")
    }
}

/// Removes a file or a folder that is no longer needed. What stays only costs space.
pub fn remove(path: &Path) {
    let removed = fs::remove_file(path).or_else(|error| match error.kind() {
        io::ErrorKind::IsADirectory => fs::remove_dir_all(path),
        _ => Err(error),
    });
    if let Some(error) = removed.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
        tracing::warn!(?path, %error, "cannot remove");
    }
}

/// Removes the entries of a folder whose names are not wanted.
pub fn remove_unless(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !is_wanted(&entry.file_name().to_string_lossy()) {
            remove(&entry.path());
        }
    }
    Ok(())
}
