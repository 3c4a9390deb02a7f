//! Deployments and their revisions.

use super::{Json, Store};
use crate::Result;
use offhost_api::{Deployment, Name, Page, Revision};

/// Older revisions are dropped, unless they are current or a run still needs them.
const KEPT_REVISIONS: u64 = 20;

impl Store {
    /// Makes `revision` the deployment's current one, and stores it if it is new. `bytes` is
    /// what it takes on disk.
    pub fn set_deployment(
        &self,
        deployment: &Deployment,
        revision: &Revision,
        bytes: u64,
    ) -> Result<()> {
        let (name, number, definition) = (&deployment.name, revision.number, &revision.definition);
        self.durably(|change| {
            change.execute(
                "INSERT INTO deployments VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?3",
                (name, &deployment.owner, Json(deployment)),
            )?;
            change.execute(
                "INSERT INTO revisions VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                (name, number, definition.tree(), Json(revision), bytes),
            )?;
            let mut add_blob = change.prepare("INSERT OR IGNORE INTO revision_blobs VALUES (?, ?, ?)")?;
            for digest in definition.files.values().chain([&definition.module]) {
                add_blob.execute((name, number, digest))?;
            }
            change.execute(
                "DELETE FROM revisions WHERE deployment = ?1 AND number + ?2 <= ?3 AND number IS NOT ?4
                 AND number NOT IN (SELECT revision FROM runs WHERE deployment = ?1 AND finished_at IS NULL)",
                (name, KEPT_REVISIONS, number, revision.previous),
            )?;
            Ok(())
        })
    }

    pub fn remove_deployment(&self, name: &Name) -> Result<()> {
        // The revisions go first, while the totals can still find their owner.
        let remove = |change: &rusqlite::Transaction<'_>| {
            change.execute("DELETE FROM revisions WHERE deployment = ?", [name])?;
            change.execute("DELETE FROM deployments WHERE name = ?", [name]).map(drop)
        };
        self.freeing(|| self.durably(remove))
    }

    pub fn deployments(&self) -> Result<Vec<Deployment>> {
        self.records("SELECT record FROM deployments", ())
    }

    pub fn revision(&self, name: &Name, number: u64) -> Result<Option<Revision>> {
        let sql = "SELECT record FROM revisions WHERE deployment = ? AND number = ?";
        Ok(self.records(sql, (name, number.min(i64::MAX as u64)))?.pop())
    }

    /// 0 if there is none.
    pub fn latest_revision(&self, name: &Name) -> Result<u64> {
        Ok(self.column(
            "SELECT coalesce(max(number), 0) FROM revisions WHERE deployment = ?",
            [name],
        )?[0])
    }

    /// The newest first.
    pub fn revisions(&self, name: &Name, below: i64, limit: usize) -> Result<Page<Revision>> {
        let sql = "SELECT record, CAST(number AS TEXT) FROM revisions
                   WHERE deployment = ? AND number < ? ORDER BY number DESC";
        self.page(sql, (name, below), limit)
    }

    pub fn is_tree_used(&self, tree: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM revisions WHERE tree = ? LIMIT 1";
        Ok(!self.column::<u8>(sql, [tree])?.is_empty())
    }
}
