//! Uploaded files, stored once under their digest.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures_util::StreamExt;
use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;

use crate::model::{Digest, Name, Size};
use crate::{Agent, Result, disk};

const MAX_STALL: Duration = Duration::from_secs(60);
const WRITE_BYTES: usize = 256 << 10;

/// The disk space that each owner takes and the database does not count: uploads in progress, new
/// trees, and the inputs of unfinished runs.
#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<HashMap<Name, u64>>>);

/// Counts against its owner's `--max-stored` until it is dropped.
pub struct Claim {
    claims: Claims,
    owner: Name,
    bytes: u64,
}

impl Claims {
    pub fn empty(&self, owner: &Name) -> Claim {
        Claim { claims: self.clone(), owner: owner.clone(), bytes: 0 }
    }
}

impl Claim {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let mut claims = self.claims.0.lock();
            claims.entry(self.owner.clone()).and_modify(|bytes| *bytes -= self.bytes);
            claims.retain(|_, bytes| *bytes > 0);
        }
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

        self.blocking(move |agent| {
            file.as_file().sync_all()?;
            let _kept = agent.sweeping.blocking_read();
            match file.persist_noclobber(agent.layout.blob(&digest)) {
                Err(refusal) if refusal.error.kind() != io::ErrorKind::AlreadyExists => {
                    Err(refusal.error)?
                }
                _ => disk::sync_one(&agent.layout.blobs())?,
            }
            agent.store.add_upload(&owner, &digest, length)
        })
        .await
    }

    /// Refuses to take the owner past `--max-stored`.
    pub fn extend_claim(&self, claim: &mut Claim, bytes: u64) -> Result<()> {
        let (owner, quota) = (&claim.owner, self.settings.max_stored);
        let stored = self.store.stored_bytes(owner)?;
        let mut claims = self.claims.0.lock();
        let stored = stored + claims.get(owner).unwrap_or(&0);
        require!(
            stored + bytes <= quota.0,
            TooLarge,
            "`{owner}` has {} of uploads, revisions and inputs, and may have {quota}; the agent's \
             --max-stored sets that",
            Size(stored)
        );
        *claims.entry(owner.clone()).or_default() += bytes;
        claim.bytes += bytes;
        Ok(())
    }

    /// The length of a file that `owner` has uploaded.
    pub fn uploaded(&self, owner: &Name, digest: &Digest) -> Result<u64> {
        let length = self.store.use_upload(owner, digest)?;
        length
            .ok_or_else(|| problem!(Unusable, "no file with the digest {digest} has been uploaded"))
    }
}
