//! The modules and files that a node has, by digest. Those that were used longest ago go first.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use offhost_api::{Definition, Digest, Size};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::task::block_in_place;

use super::download::download;
use crate::bus::{Attempt, Bus};
use crate::plans::Plan;
use crate::storage::{Layout, disk, random_name};

const DOWNLOADS_AT_ONCE: usize = 8;
/// Each keeps its compiled module open.
const MAX_IDLE_PLANS: usize = 64;

/// Keeps a file from being evicted for as long as it is held.
pub type Kept = Arc<Entry>;

#[derive(Default)]
pub struct Entry {
    /// Set once this process has checked the file against its digest.
    checked: OnceCell<()>,
    /// What it takes on disk.
    bytes: AtomicU64,
    used_at: AtomicU64,
}

/// A plan with all its files.
pub struct Installed {
    pub plan: Arc<Plan>,
    /// The folder of the revision's files, if it has any.
    pub tree: Option<PathBuf>,
    files: Vec<Kept>,
}

impl Drop for Installed {
    fn drop(&mut self) {
        self.tree.iter().for_each(|tree| disk::remove(tree));
    }
}

pub struct Cache {
    layout: Arc<Layout>,
    limit: Size,
    files: Mutex<HashMap<Digest, Kept>>,
    /// The latest to be used is last.
    plans: Mutex<VecDeque<(Digest, Arc<Installed>)>>,
    total_bytes: AtomicU64,
    /// Counts the uses of files.
    clock: AtomicU64,
}

/// Links a file, or copies it once it has as many links as the file system allows.
pub fn link(source: &Path, place: &Path) -> io::Result<()> {
    place.parent().iter().try_for_each(fs::create_dir_all)?;
    fs::hard_link(source, place).or_else(|error| match error.kind() {
        io::ErrorKind::TooManyLinks => fs::copy(source, place).map(drop),
        _ => Err(error),
    })
}

impl Cache {
    pub fn open(layout: Arc<Layout>, limit: Size) -> io::Result<Self> {
        let (files, plans, total_bytes, clock) = Default::default();
        let cache = Self { layout, limit, files, plans, total_bytes, clock };
        for file in cache.layout.blobs().read_dir()?.flatten() {
            if let Some(digest) = file.file_name().to_str().and_then(|name| name.parse().ok()) {
                cache.set_length(
                    cache.files.lock().entry(digest).or_default(),
                    file.metadata()?.len(),
                );
            }
        }
        cache.trim();
        Ok(cache)
    }

    pub async fn install(
        &self,
        bus: &Bus,
        attempt: &Attempt,
        digest: &Digest,
    ) -> Result<Arc<Installed>> {
        if let Some(installed) = self.use_plan(digest, None) {
            return Ok(installed);
        }
        let own = self.fetch(bus, attempt, digest).await?;
        let plan = Plan::from_json(&fs::read(self.layout.blob(digest))?)?;
        let definition = plan.definition();
        let digests = definition.files.values().chain([&definition.module]);
        let mut files = self.fetch_all(bus, attempt, digests).await?;
        files.push(own);
        let tree = definition.has_files().then(|| self.layout.trees().join(random_name()));
        let installed = Installed { plan: Arc::clone(&plan), tree, files };
        block_in_place(|| {
            installed.tree.iter().try_for_each(|tree| self.lay_out(definition, tree))?;
            self.use_plan(digest, Some(installed)).context("the plan was just added")
        })
    }

    /// Makes a plan the latest to be used. Another run may have been quicker to install it.
    fn use_plan(&self, digest: &Digest, new: Option<Installed>) -> Option<Arc<Installed>> {
        let mut plans = self.plans.lock();
        let known =
            plans.iter().rposition(|(other, _)| other == digest).and_then(|at| plans.remove(at));
        let installed = known.map(|(_, installed)| installed).or(new.map(Arc::new))?;
        plans.push_back((digest.clone(), Arc::clone(&installed)));
        let now = self.clock.fetch_add(1, Relaxed);
        installed.files.iter().for_each(|file| file.used_at.store(now, Relaxed));
        Some(installed)
    }

    fn lay_out(&self, definition: &Definition, tree: &Path) -> io::Result<()> {
        for (path, digest) in &definition.files {
            link(&self.layout.blob(digest), &tree.join(path.as_str()))?;
        }
        definition
            .empty_folders
            .iter()
            .try_for_each(|path| fs::create_dir_all(tree.join(path.as_str())))
    }

    pub async fn fetch_all(
        &self,
        bus: &Bus,
        attempt: &Attempt,
        digests: impl Iterator<Item = &Digest>,
    ) -> Result<Vec<Kept>> {
        let distinct: BTreeSet<_> = digests.collect();
        let fetches: Vec<_> =
            distinct.into_iter().map(|digest| self.fetch(bus, attempt, digest)).collect();
        stream::iter(fetches).buffer_unordered(DOWNLOADS_AT_ONCE).try_collect().await
    }

    async fn fetch(&self, bus: &Bus, attempt: &Attempt, digest: &Digest) -> Result<Kept> {
        let entry = Arc::clone(self.files.lock().entry(digest.clone()).or_default());
        entry.used_at.store(self.clock.fetch_add(1, Relaxed) + 1, Relaxed);
        let check = || async {
            // Files are not synced, so a power cut may have damaged one from before the node's start.
            let found =
                block_in_place(|| File::open(self.layout.blob(digest)).and_then(Digest::of_reader));
            if !found.is_ok_and(|found| found == *digest) {
                block_in_place(|| self.trim());
                self.set_length(&entry, download(bus, &self.layout, attempt, digest).await?);
            }
            anyhow::Ok(())
        };
        entry
            .checked
            .get_or_try_init(check)
            .await
            .with_context(|| format!("cannot fetch the file {digest}"))?;
        Ok(entry)
    }

    fn set_length(&self, entry: &Entry, length: u64) {
        let bytes = length.max(1).next_multiple_of(disk::BLOCK_BYTES);
        self.total_bytes.fetch_add(bytes, Relaxed);
        self.total_bytes.fetch_sub(entry.bytes.swap(bytes, Relaxed), Relaxed);
    }

    fn is_over_limit(&self) -> bool {
        self.total_bytes.load(Relaxed) > self.limit.0
    }

    /// Removes files until the cache is within its limit, or all that remain are in use.
    pub fn trim(&self) {
        while self.plans.lock().len() > MAX_IDLE_PLANS && self.uninstall_oldest() {}
        while self.is_over_limit() {
            self.remove_unused_files();
            if !self.is_over_limit() || !self.uninstall_oldest() {
                break;
            }
        }
    }

    /// Returns whether there was one that no run is using.
    fn uninstall_oldest(&self) -> bool {
        let mut plans = self.plans.lock();
        let oldest = plans.iter().position(|(_, installed)| Arc::strong_count(installed) == 1);
        let oldest = oldest.and_then(|position| plans.remove(position));
        // Its tree is removed without the lock.
        drop(plans);
        oldest.is_some()
    }

    fn remove_unused_files(&self) {
        let mut files = self.files.lock();
        let unused = files.iter().filter(|(_, entry)| Arc::strong_count(entry) == 1);
        let mut unused: Vec<_> =
            unused.map(|(digest, it)| (it.used_at.load(Relaxed), digest.clone())).collect();
        unused.sort_unstable();
        for (_, digest) in unused.into_iter().take_while(|_| self.is_over_limit()) {
            disk::remove(&self.layout.blob(&digest));
            let bytes = files.remove(&digest).map_or(0, |entry| entry.bytes.load(Relaxed));
            self.total_bytes.fetch_sub(bytes, Relaxed);
        }
    }
}
