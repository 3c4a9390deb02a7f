//! Refuses a folder through which a guest could read offhost's secrets, or change what it trusts.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::places;

/// What no guest may reach.
pub struct Guarded(Vec<Place>);

struct Place {
    path: PathBuf,
    what: &'static str,
    /// Whether reading it does harm. If not, it may be granted read-only.
    is_secret: bool,
}

impl Guarded {
    /// This user's own places, which may belong to another agent than the one that is starting.
    pub fn usual() -> Self {
        let cache = places::cache().map(|path| Place {
            path,
            what: "offhost's cache of native code",
            is_secret: false,
        });
        let guarded = Self(Vec::from_iter(cache))
            .with_secret(Some("/proc".into()), "the memory and environment of processes")
            .with_secret(std::env::var_os("OFFHOST_TOKEN_FILE").map(Into::into), "a token");
        guarded.with_secret(places::state(), "offhost's state and token")
    }

    pub fn with_secret(mut self, path: Option<PathBuf>, what: &'static str) -> Self {
        let path = path.and_then(|path| std::path::absolute(path).ok());
        self.0.extend(path.map(|path| Place { path, what, is_secret: true }));
        self
    }

    pub fn check(&self, folder: &Path, is_read_only: bool) -> Result<()> {
        // Secrets come first, since the advice to add `:ro` is no help where there is one.
        let (secrets, others): (Vec<_>, Vec<_>) = self.0.iter().partition(|place| place.is_secret);
        for Place { path, what, is_secret } in secrets.into_iter().chain(others) {
            // The path may be created later, and a guest that can write to one of its ancestors
            // could put a link there.
            let overlaps =
                path.ancestors().any(|step| lies_within(step, folder)) || lies_within(folder, path);
            let (verb, advice) = match (overlaps, is_secret, is_read_only) {
                (true, true, _) => ("read", ""),
                (true, false, false) => ("change", ", or add `:ro`"),
                _ => continue,
            };
            bail!(
                "cannot grant {folder:?}: a guest could {verb} {what} in {path:?}; grant a narrower folder{advice}"
            );
        }
        Ok(())
    }
}

/// Compares inodes, so that neither a link nor a bind mount hides the answer.
fn lies_within(inner: &Path, outer: &Path) -> bool {
    let inode = |path: &Path| path.metadata().ok().map(|facts| (facts.dev(), facts.ino()));
    let (Ok(inner), Some(outer)) = (inner.canonicalize(), inode(outer)) else { return false };
    inner.ancestors().any(|step| inode(step) == Some(outer))
}
