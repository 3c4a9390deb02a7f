//! Uploaded files, stored once under their digest.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures_util::StreamExt;
use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;

use super::{Claim, Storage, disk};
use crate::Result;
use offhost_api::{Digest, Name, Size};

const MAX_STALL: Duration = Duration::from_secs(60);
const WRITE_BYTES: usize = 256 << 10;

impl Storage {
    /// Stores a body of `length` bytes, if it has this digest.
    pub async fn upload(
        self: &Arc<Self>,
        owner: Name,
        digest: Digest,
        length: u64,
        body: Body,
    ) -> Result<()> {
        let most = self.settings.max_upload;
        require!(
            length <= most.0,
            TooLarge,
            "an upload may have {most}, not {}; the agent's --max-upload sets that",
            Size(length)
        );
        let mut claim = self.claims.empty(&owner);
        self.extend_claim(&mut claim, length)?;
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

        self.tasks
            .blocking_on(self, move |storage| {
                file.as_file().sync_all()?;
                let _kept = storage.sweeping.blocking_read();
                match file.persist_noclobber(storage.layout.blob(&digest)) {
                    Err(refusal) if refusal.error.kind() != io::ErrorKind::AlreadyExists => {
                        Err(refusal.error)?
                    }
                    _ => disk::sync_one(&storage.layout.blobs())?,
                }
                storage.store.add_upload(&owner, &digest, length)
            })
            .await
    }

    /// Refuses to take the owner past `--max-stored`.
    pub fn extend_claim(&self, claim: &mut Claim, bytes: u64) -> Result<()> {
        claim.extend(bytes, self.store.stored_bytes(claim.owner())?, self.settings.max_stored)
    }

    /// The length of a file that `owner` has uploaded.
    pub fn uploaded(&self, owner: &Name, digest: &Digest) -> Result<u64> {
        let length = self.store.use_upload(owner, digest)?;
        length
            .ok_or_else(|| problem!(Unusable, "no file with the digest {digest} has been uploaded"))
    }

    /// Removes the trees that no revision uses, and the uploads that were last used before `time`.
    pub fn sweep_uploads(&self, time: &str) -> Result<()> {
        self.remove_unused(&self.layout.trees(), |name| self.store.is_tree_used(name))?;
        self.remove_unused(&self.layout.blobs(), |name| self.store.expire_upload(name, time))
    }

    fn remove_unused(&self, folder: &Path, is_used: impl Fn(&str) -> Result<bool>) -> Result<()> {
        for entry in folder.read_dir()? {
            let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            // A deployment under way needs files that the database does not name yet.
            let Ok(alone) = self.sweeping.try_write() else { break };
            if !is_used(&name.to_string_lossy())? {
                // It must be gone in one step, or else half of a tree could be taken for a whole one.
                let doomed = self.layout.scratch().join(name);
                self.store.sync()?;
                std::fs::rename(path, &doomed)?;
                drop(alone);
                disk::remove(&doomed);
            }
        }
        Ok(())
    }
}
