//! The state folder.
//!
//! | Path | Holds |
//! |---|---|
//! | `offhost.db` | tokens, deployments, revisions, runs, and who uploaded what |
//! | `blobs/DIGEST` | uploads |
//! | `trees/DIGEST/` | the files of revisions, as links to those |
//! | `runs/ID/` | a run's inputs, log, outputs, report, last view and trace |
//! | `identity` | a random name, by which a pool knows this state's agent or node |
//! | `compiled/` | the cache of compiled modules |
//! | `reserve` | space that is given up to record a removal on a full disk |
//! | `scratch/` | what is not yet complete |
//!
//! A file is complete and synced before the database names it, and is removed only after it no longer does.
//! A node's state has no database, and its `blobs/` is a cache.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::bail;

use super::disk;
use offhost_api::{Digest, RunId};

/// A name that nothing else has, in letters and digits.
pub fn random_name() -> String {
    let mut bytes = [0; 12];
    getrandom::fill(&mut bytes).expect("Linux has random numbers");
    hex::encode(bytes)
}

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
            Err(TryLockError::WouldBlock) => bail!("another agent or node is using it"),
            locked => locked?,
        }
        Ok(Self { root: root.canonicalize()?, _lock: lock })
    }

    /// Call it once the state is known to be of a version that this agent may change.
    pub fn prepare(&self) -> io::Result<()> {
        let folders = [self.blobs(), self.trees(), self.runs(), self.scratch()];
        folders
            .iter()
            .try_for_each(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder))?;
        self.scratch().read_dir()?.flatten().for_each(|partial| disk::remove(&partial.path()));
        // The state folder may be as new as these. Its parent need not be readable.
        self.root.ancestors().for_each(|folder| _ = disk::sync_one(folder));
        Ok(())
    }

    /// It is made when it is first needed.
    pub fn identity(&self) -> io::Result<String> {
        let path = self.root.join("identity");
        if path.metadata().map_or(0, |file| file.len()) == 0 {
            std::fs::write(&path, random_name())?;
            disk::sync_one(&path)?;
        }
        std::fs::read_to_string(path)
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
    pub const STDIN: &str = "stdin";
    pub const INPUTS: &str = "in";
    const OUTPUTS: &str = "out";
    const VIEW: &str = "view.json";
    const TRACE: &str = "trace.json";
    /// What goes to a run's node, and what comes back besides its log and its report.
    pub const BROUGHT: [&str; 2] = [Self::STDIN, Self::INPUTS];
    pub const LEFT: [&str; 3] = [Self::OUTPUTS, Self::VIEW, Self::TRACE];

    pub fn stdin(&self) -> PathBuf {
        self.0.join(Self::STDIN)
    }

    pub fn inputs(&self) -> PathBuf {
        self.0.join(Self::INPUTS)
    }

    /// The digests of the inputs that are uploads, by their paths in this folder, for a node.
    pub fn uploads(&self) -> PathBuf {
        self.0.join("uploads.json")
    }

    pub fn outputs(&self) -> PathBuf {
        self.0.join(Self::OUTPUTS)
    }

    pub fn report(&self) -> PathBuf {
        self.0.join("report.json")
    }

    pub fn view(&self) -> PathBuf {
        self.0.join(Self::VIEW)
    }

    pub fn trace(&self) -> PathBuf {
        self.0.join(Self::TRACE)
    }
}
