//! Who has uploaded what.

use super::Store;
use crate::Result;
use offhost_api::{Digest, Name};

impl Store {
    pub fn add_upload(&self, owner: &Name, digest: &Digest, bytes: u64) -> Result<()> {
        let sql =
            "INSERT INTO uploads VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET used_at = ?4";
        self.durably(|change| {
            change.execute(sql, (owner, digest, bytes, offhost_api::now())).map(drop)
        })
    }

    /// The length of an upload, if this owner has made it. The look-up counts as a use, which
    /// delays the upload's removal.
    pub fn use_upload(&self, owner: &Name, digest: &Digest) -> Result<Option<u64>> {
        let sql = "UPDATE uploads SET used_at = ? WHERE owner = ? AND digest = ? RETURNING bytes";
        Ok(self.column(sql, (offhost_api::now(), owner, digest))?.pop())
    }

    /// What an owner's uploads and revisions take on disk.
    pub fn stored_bytes(&self, owner: &Name) -> Result<u64> {
        Ok(self.total(owner, "files")?.bytes)
    }

    /// Forgets the uploads of a file that no revision needs and no one has used since `time`.
    /// Returns whether anything still names the file.
    pub fn expire_upload(&self, digest: &str, time: &str) -> Result<bool> {
        let any = |table| {
            let sql = format!("SELECT 1 FROM {table} WHERE digest = ? LIMIT 1");
            self.column::<u8>(&sql, [digest]).map(|rows| !rows.is_empty())
        };
        if any("revision_blobs")? {
            return Ok(true);
        }
        let sql = "DELETE FROM uploads WHERE digest = ? AND used_at < ?";
        self.freeing(|| self.change(sql, (digest, time)))?;
        any("uploads")
    }
}
