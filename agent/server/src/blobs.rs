//! Uploaded files, stored once under their digest.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures_util::StreamExt;
use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;

use crate::model::{Code, Digest, FilePath, Name, Problem, Size};
use crate::{Agent, Result};

const MAX_STALL: Duration = Duration::from_secs(60);
const MAX_FILES: usize = 10_000;
const MAX_FOLDERS: usize = 1000;
const WRITE_BYTES: usize = 1 << 20;

/// The bytes that each owner's uploads in progress will have.
#[derive(Default)]
pub struct Arriving(Mutex<HashMap<Name, u64>>);

struct Claim<'a>(&'a Arriving, &'a Name, u64);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut arriving = self.0.0.lock();
        arriving.entry(self.1.clone()).and_modify(|bytes| *bytes -= self.2);
        arriving.retain(|_, bytes| *bytes > 0);
    }
}

impl Agent {
    /// Stores a body of `length` bytes, if it has this digest.
    pub async fn upload(
        self: &Arc<Self>,
        owner: Name,
        digest: Digest,
        length: u64,
        body: Body,
    ) -> Result<()> {
        let _claim = self.claim_room(&owner, length)?;
        let file = NamedTempFile::new_in(self.layout.scratch())?;
        let mut writer =
            tokio::io::BufWriter::with_capacity(WRITE_BYTES, tokio::fs::File::from(file.reopen()?));
        let (mut hasher, mut pieces) = (Sha256::new(), body.into_data_stream());
        let stalled = |_| problem!(Stalled, "the upload stalled");
        while let Some(piece) =
            tokio::time::timeout(MAX_STALL, pieces.next()).await.map_err(stalled)?
        {
            let piece =
                piece.map_err(|error| problem!(Invalid, "the upload broke off: {error}"))?;
            hasher.update(&piece);
            writer.write_all(&piece).await?;
        }
        writer.flush().await?;
        let actual = Digest::from_hasher(hasher);
        require!(actual == digest, Invalid, "the body's SHA-256 is {actual}, not {digest}");

        let owner = owner.clone();
        self.blocking(move |agent| {
            file.as_file().sync_all()?;
            let _kept = agent.sweeping.blocking_read();
            match file.persist_noclobber(agent.layout.blob(&digest)) {
                Err(refusal) if refusal.error.kind() != io::ErrorKind::AlreadyExists => {
                    Err(refusal.error)?
                }
                _ => File::open(agent.layout.blobs())?.sync_all()?,
            }
            agent.store.add_upload(&owner, &digest, length)
        })
        .await
    }

    fn claim_room<'a>(&'a self, owner: &'a Name, length: u64) -> Result<Claim<'a>> {
        let (most, quota) = (self.settings.max_upload, self.settings.max_stored);
        require!(
            length <= most.0,
            TooLarge,
            "an upload may have {most}, not {}; the agent's --max-upload sets that",
            Size(length)
        );
        let mut arriving = self.arriving.0.lock();
        let stored = self.store.uploaded_bytes(owner)? + arriving.get(owner).unwrap_or(&0);
        require!(
            stored + length <= quota.0,
            TooLarge,
            "`{owner}` has {} of uploads and may have {quota}; the agent's --max-stored sets that",
            Size(stored)
        );
        *arriving.entry(owner.clone()).or_default() += length;
        Ok(Claim(&self.arriving, owner, length))
    }

    /// The length of a file that `owner` has uploaded.
    pub fn uploaded(&self, owner: &Name, digest: &Digest) -> Result<u64> {
        let length = self.store.use_upload(owner, digest)?;
        length
            .ok_or_else(|| problem!(Unusable, "no file with the digest {digest} has been uploaded"))
    }

    /// The folder that holds a revision's files. It is made if it is missing.
    pub fn tree(&self, files: &BTreeMap<FilePath, Digest>) -> Result<PathBuf> {
        let tree = self.layout.trees().join(Digest::of_value(files).as_str());
        if !tree.exists() {
            let partial = tempfile::tempdir_in(self.layout.scratch())?;
            for (path, digest) in files {
                place(partial.path(), path, |place| self.link(digest, place))?;
            }
            // Another thread may have been quicker.
            fs::rename(partial.path(), &tree)
                .or_else(|error| tree.exists().then_some(()).ok_or(error))?;
        }
        Ok(tree)
    }

    /// The link is never in a folder that a guest can write.
    pub fn link(&self, digest: &Digest, place: &Path) -> io::Result<()> {
        let blob = self.layout.blob(digest);
        fs::hard_link(&blob, place).or_else(|error| match error.kind() {
            io::ErrorKind::TooManyLinks => fs::copy(blob, place).map(drop),
            _ => Err(error),
        })
    }
}

/// Bounds what a revision's files or a run's inputs take on disk besides their contents.
pub fn check_paths<'a>(
    field: &str,
    paths: impl ExactSizeIterator<Item = &'a FilePath>,
) -> Result<()> {
    require!(paths.len() <= MAX_FILES, at field, TooLarge, "there may be {MAX_FILES} files");
    let folders: HashSet<_> =
        paths.flat_map(|path| Path::new(path.as_str()).ancestors().skip(1)).collect();
    require!(folders.len() <= MAX_FOLDERS + 1, at field, TooLarge, "the files may lie in {MAX_FOLDERS} folders");
    Ok(())
}

/// Has `make` put a file into a folder that only the agent has written to.
pub fn place(
    folder: &Path,
    path: &FilePath,
    make: impl FnOnce(&Path) -> io::Result<()>,
) -> Result<()> {
    let place = folder.join(path.as_str());
    let made = fs::create_dir_all(place.parent().unwrap_or(folder)).and_then(|()| make(&place));
    made.map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists | io::ErrorKind::NotADirectory => {
            Problem::new(Code::Invalid, format_args!("a folder of `{path}` is a file too"))
        }
        _ => error.into(),
    })
}
