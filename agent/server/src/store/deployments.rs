//! Deployments and their revisions.

use std::collections::HashSet;

use super::{Json, Store};
use crate::Result;
use crate::model::{Deployment, Digest, Name, Revision};

/// Older revisions are dropped, unless they are current or a run still needs them.
const KEPT_REVISIONS: u64 = 20;

impl Store {
    /// Makes `revision` the deployment's current one, and stores it if it is new.
    pub fn set_deployment(&self, deployment: &Deployment, revision: &Revision) -> Result<()> {
        let (name, number, definition) = (&deployment.name, revision.number, &revision.definition);
        self.durably(|change| {
            change.execute(
                "INSERT INTO deployments VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?3",
                (name, &deployment.owner, Json(deployment)),
            )?;
            change.execute(
                "INSERT OR IGNORE INTO revisions VALUES (?, ?, ?, ?)",
                (name, number, Digest::of_value(&definition.files), Json(revision)),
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
        self.durably(|change| {
            change.execute("DELETE FROM deployments WHERE name = ?", [name]).map(drop)
        })
    }

    pub fn deployments(&self) -> Result<Vec<Deployment>> {
        self.records("SELECT record FROM deployments", ())
    }

    pub fn revision(&self, name: &Name, number: u64) -> Result<Option<Revision>> {
        let sql = "SELECT record FROM revisions WHERE deployment = ? AND number = ?";
        Ok(self.records(sql, (name, number.min(i64::MAX as u64)))?.pop())
    }

    /// The newest first.
    pub fn revisions(&self, name: &Name, below: i64, limit: usize) -> Result<Vec<Revision>> {
        self.records(
            "SELECT record FROM revisions WHERE deployment = ? AND number < ? ORDER BY number DESC LIMIT ?",
            (name, below, limit),
        )
    }

    /// The names of the trees that revisions use.
    pub fn trees(&self) -> Result<HashSet<String>> {
        Ok(self.column("SELECT tree FROM revisions", ())?.into_iter().collect())
    }
}
