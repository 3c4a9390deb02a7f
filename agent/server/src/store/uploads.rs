//! Who has uploaded what.

use std::collections::HashSet;

use super::Store;
use crate::Result;
use crate::model::{self, Digest, Name};

impl Store {
    pub fn add_upload(&self, owner: &Name, digest: &Digest, bytes: u64) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO uploads VALUES (?, ?, ?, ?)";
        self.change(sql, (owner, digest, bytes, model::now())).map(drop)
    }

    /// The length of an upload, if this owner has made it. Asking keeps it for longer.
    pub fn use_upload(&self, owner: &Name, digest: &Digest) -> Result<Option<u64>> {
        let sql = "UPDATE uploads SET used_at = ? WHERE owner = ? AND digest = ? RETURNING bytes";
        Ok(self.column(sql, (model::now(), owner, digest))?.pop())
    }

    /// What an owner's uploads take, each in whole blocks.
    pub fn uploaded_bytes(&self, owner: &Name) -> Result<u64> {
        let sql = "SELECT coalesce(sum((bytes / 4096 + 1) * 4096), 0) FROM uploads WHERE owner = ?";
        Ok(self.column(sql, [owner])?[0])
    }

    /// Forgets uploads that no revision needs and no one has used since `time`, and gives the rest.
    pub fn expire_uploads(&self, time: &str) -> Result<HashSet<String>> {
        self.change(
            "DELETE FROM uploads WHERE used_at < ? AND digest NOT IN (SELECT digest FROM revision_blobs)",
            [time],
        )?;
        let sql = "SELECT digest FROM uploads UNION SELECT digest FROM revision_blobs";
        Ok(self.column(sql, ())?.into_iter().collect())
    }
}
