//! Runs.

use std::collections::HashSet;

use rusqlite::ToSql;

use super::{Json, Store};
use crate::Result;
use crate::model::{Digest, Name, Run, RunId, RunKind, Status};

/// An idempotency key, with the digest of the request that brought it.
pub struct Key {
    pub text: String,
    pub request: Digest,
}

#[derive(Default)]
pub struct RunFilter {
    pub owner: Option<Name>,
    pub deployment: Option<Name>,
    pub status: Option<Status>,
    pub kind: Option<RunKind>,
    pub has_ended: bool,
}

impl Store {
    /// The highest number that a run has ever had.
    pub fn last_run_id(&self) -> Result<RunId> {
        Ok(self
            .column("SELECT seq FROM sqlite_sequence WHERE name = 'runs'", ())?
            .pop()
            .unwrap_or(0))
    }

    pub fn add_run(&self, run: &Run, key: Option<&Key>) -> Result<()> {
        let (text, request) = key.map(|key| (&key.text, &key.request)).unzip();
        self.change(
            "INSERT INTO runs (id, owner, deployment, revision, status, idempotency_key, request, record)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (run.id, &run.owner, &run.deployment, run.revision, run.status.to_string(), text, request, Json(run)),
        )
        .map(drop)
    }

    pub fn update_run(&self, run: &Run, bytes: u64) -> Result<()> {
        self.change(
            "UPDATE runs SET status = ?, finished_at = ?, bytes = ?, record = ? WHERE id = ?",
            (run.status.to_string(), &run.finished_at, bytes, Json(run), run.id),
        )
        .map(drop)
    }

    pub fn run(&self, id: RunId) -> Result<Option<Run>> {
        Ok(self.records("SELECT record FROM runs WHERE id = ?", [id.min(i64::MAX as u64)])?.pop())
    }

    /// The run that a key has started, and whether that was for the same request.
    pub fn run_with_key(&self, owner: &Name, key: &Key) -> Result<Option<(Run, bool)>> {
        let sql = "SELECT json_array(json(record), json(iif(request = ?, 'true', 'false')))
                   FROM runs WHERE owner = ? AND idempotency_key = ?";
        Ok(self.records(sql, (&key.request, owner, &key.text))?.pop())
    }

    /// The newest first.
    pub fn runs(&self, filter: &RunFilter, below: i64, limit: usize) -> Result<Vec<Run>> {
        let status = filter.status.map(|status| status.to_string());
        let kind = filter.kind.map(|kind| kind.to_string());
        let mut sql = "SELECT record FROM runs WHERE id < ?".to_owned();
        let mut values: Vec<&dyn ToSql> = vec![&below];
        for (column, value) in [
            ("owner", filter.owner.as_ref().map(|owner| owner as &dyn ToSql)),
            ("deployment", filter.deployment.as_ref().map(|name| name as _)),
            ("status", status.as_ref().map(|status| status as _)),
            ("record ->> 'kind'", kind.as_ref().map(|kind| kind as _)),
        ] {
            sql.extend(value.map(|_| format!(" AND {column} = ?")));
            values.extend(value);
        }
        sql.extend(filter.has_ended.then_some(" AND finished_at IS NOT NULL"));
        values.push(&limit);
        self.records(&(sql + " ORDER BY id DESC LIMIT ?"), &values[..])
    }

    /// The oldest first.
    pub fn unfinished_runs(&self) -> Result<Vec<Run>> {
        self.records("SELECT record FROM runs WHERE finished_at IS NULL ORDER BY id", ())
    }

    pub fn run_ids(&self) -> Result<HashSet<RunId>> {
        Ok(self.column("SELECT id FROM runs", ())?.into_iter().collect())
    }

    /// Forgets the runs that ended before `time`, and each owner's oldest beyond a count and a size.
    /// The newest stays whatever its size, so that its caller can fetch its results.
    pub fn expire_runs(&self, time: &str, count: u64, bytes: u64) -> Result<Vec<RunId>> {
        self.column(
            "DELETE FROM runs WHERE id IN (
               SELECT id FROM (
                 SELECT id, finished_at, row_number() OVER newer AS place, sum(bytes) OVER newer AS total
                 FROM runs WHERE finished_at IS NOT NULL
                 WINDOW newer AS (PARTITION BY owner ORDER BY finished_at DESC, id DESC)
               ) WHERE finished_at < ? OR place > ? OR (total > ? AND place > 1)
             ) RETURNING id",
            (time, count, bytes),
        )
    }
}
