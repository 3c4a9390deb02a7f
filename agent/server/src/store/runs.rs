//! Runs, and their idempotency keys.

use rusqlite::ToSql;

use super::{Json, Store, Total};
use crate::Result;
use offhost_api::queries::RunQuery;
use offhost_api::{Digest, Name, Page, Run, RunId, RunKind};

/// A listing looks at no more runs than this for one page, however few of them match.
const MAX_SCANNED: usize = 20_000;
/// Rows are removed so many at a time, so that others get the database in between.
const BATCH: usize = 32;

/// An idempotency key, with the digest of the request that brought it.
pub struct Key {
    pub text: String,
    pub request: Digest,
}

/// The run that a key has started.
pub struct Keyed {
    pub run: RunId,
    pub is_same_request: bool,
}

/// A finished request whose results are kept in its row.
pub struct Packed {
    pub run: Run,
    pub reply: Vec<u8>,
    pub report: String,
    pub protected_until: String,
}

impl Store {
    /// Each is counted with the folder that a reader may give it.
    pub fn add_packed_runs<'a>(&self, mut all: impl Iterator<Item = &'a Packed>) -> Result<()> {
        let sql = "INSERT INTO runs (id, owner, deployment, revision, status, outcome, kind, is_durable,
                     finished_at, protected_until, record, reply, report, bytes)
                   VALUES (?, ?, ?, ?, ?, ?, 'request', 0, ?, ?, ?9, ?10, ?, length(?9) + 2 * length(?10) + 3 * 4096)";
        self.transaction(|change| {
            let mut insert = change.prepare_cached(sql)?;
            all.try_for_each(|Packed { run, reply, report, protected_until }| {
                let Run { id, owner, deployment, revision, finished_at, .. } = run;
                let (status, outcome) = (run.status.to_string(), run.outcome().to_string());
                #[rustfmt::skip]
                let values = (id, owner, deployment, revision, status, outcome, finished_at, protected_until, Json(run), reply, report);
                insert.execute(values).map(drop)
            })
        })
    }

    /// The reply and the report of a run that was packed.
    pub fn packed_results(&self, id: RunId) -> Result<Option<(Vec<u8>, String)>> {
        let sql = "SELECT reply, report FROM runs WHERE id = ? AND report IS NOT NULL";
        Ok(self.rows(sql, [id], |row| Ok((row.get(0)?, row.get(1)?)))?.pop())
    }

    pub fn add_run(&self, run: &Run, key: Option<&Key>, is_durable: bool) -> Result<()> {
        let Run { id, owner, deployment, revision, status, kind, .. } = run;
        let (status, outcome, kind) =
            (status.to_string(), run.outcome().to_string(), kind.to_string());
        self.transaction(|change| {
            let sql = "INSERT INTO runs (id, owner, deployment, revision, status, outcome, kind, is_durable, record)
                       VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
            let values = (id, owner, deployment, revision, status, outcome, kind, is_durable, Json(run));
            change.prepare_cached(sql)?.execute(values)?;
            if let Some(Key { text, request }) = key {
                let sql = "INSERT INTO idempotency_keys VALUES (?, ?, ?, ?, NULL)";
                change.prepare_cached(sql)?.execute((owner, text, request, id))?;
            }
            Ok(())
        })
    }

    pub fn begin_run(&self, run: &Run) -> Result<()> {
        let sql = "UPDATE runs SET status = ?, outcome = ?, record = ? WHERE id = ?";
        let (status, outcome) = (run.status.to_string(), run.outcome().to_string());
        self.change(sql, (status, outcome, Json(run), run.id)).map(drop)
    }

    /// `folder_bytes` is what it keeps on disk besides its record.
    pub fn end_run(&self, run: &Run, folder_bytes: u64, protected_until: &str) -> Result<()> {
        let sql =
            "UPDATE runs SET status = ?1, finished_at = ?2, protected_until = ?3, record = ?4,
                   bytes = ?5 + length(CAST(?4 AS BLOB)), outcome = ?6 WHERE id = ?7";
        let (status, outcome) = (run.status.to_string(), run.outcome().to_string());
        let values = || {
            (&status, &run.finished_at, protected_until, Json(run), folder_bytes, &outcome, run.id)
        };
        self.freeing(|| self.change(sql, values())).map(drop)
    }

    /// Accounts for files that are stored after the run has finished.
    pub fn add_run_bytes(&self, id: RunId, bytes: u64) -> Result<()> {
        self.change("UPDATE runs SET bytes = bytes + ? WHERE id = ?", (bytes, id)).map(drop)
    }

    /// Ends a finished run's protection no later than this.
    pub fn shorten_protection(&self, id: RunId, until: &str) -> Result<()> {
        let sql = "UPDATE runs SET protected_until = ?1 WHERE id = ?2 AND protected_until > ?1";
        self.change(sql, (until, id)).map(drop)
    }

    pub fn run(&self, id: RunId) -> Result<Option<Run>> {
        Ok(self.records("SELECT record FROM runs WHERE id = ?", [id.min(i64::MAX as u64)])?.pop())
    }

    pub fn has_run(&self, id: i64) -> Result<bool> {
        Ok(!self.column::<i64>("SELECT id FROM runs WHERE id = ?", [id])?.is_empty())
    }

    pub fn run_with_key(&self, owner: &Name, key: &Key) -> Result<Option<Keyed>> {
        let sql = "SELECT run, request = ? FROM idempotency_keys WHERE owner = ? AND key = ?";
        let rows = self.rows(sql, (&key.request, owner, &key.text), |row| {
            Ok(Keyed { run: row.get(0)?, is_same_request: row.get(1)? })
        });
        Ok(rows?.pop())
    }

    pub fn key_count(&self, owner: &Name) -> Result<u64> {
        Ok(self.total(owner, "keys")?.count)
    }

    /// The newest first. A page may be short, or even empty, and still have a next.
    pub fn runs(&self, filter: &RunQuery, below: i64, limit: usize) -> Result<Page<Run>> {
        let text = |value: Option<&dyn ToString>| value.map(ToString::to_string);
        let conditions = [
            ("owner", text(filter.owner.as_ref().map(|owner| owner as _))),
            ("deployment", text(filter.deployment.as_ref().map(|name| name as _))),
            ("outcome", text(filter.outcome.as_ref().map(|outcome| outcome as _))),
            ("status", text(filter.status.as_ref().map(|status| status as _))),
            ("kind", text(filter.kind.as_ref().map(|kind| kind as _))),
        ];
        let mut conditions =
            conditions.iter().filter_map(|(column, value)| Some((*column, value.as_ref()?)));
        let leading = (filter.owner.is_some() || filter.deployment.is_some())
            .then(|| conditions.next())
            .flatten();

        let index = leading.map_or("id", |(column, _)| column);
        let mut scan = format!("FROM runs INDEXED BY runs_by_{index} WHERE id < ?");
        let mut values: Vec<&dyn ToSql> = vec![&below];
        scan.extend(leading.map(|(column, _)| format!(" AND {column} = ?")));
        values.extend(leading.map(|(_, value)| value as &dyn ToSql));
        let last_scanned =
            format!("SELECT id {scan} ORDER BY id DESC LIMIT 1 OFFSET {MAX_SCANNED}");
        // Without a further condition every run matches, so the page itself bounds the scan.
        let mut conditions = conditions.peekable();
        let floor: Option<i64> = match conditions.peek() {
            Some(_) => self.column(&last_scanned, &values[..])?.pop(),
            None => None,
        };

        let lowest = floor.unwrap_or(0);
        scan += " AND id >= ?";
        values.push(&lowest);
        for (column, value) in conditions {
            scan += &format!(" AND {column} = ?");
            values.push(value);
        }
        let sql = format!("SELECT record, CAST(id AS TEXT) {scan} ORDER BY id DESC");
        let Page { items, next } = self.page(&sql, &values[..], limit)?;
        Ok(Page { items, next: next.or(floor.map(|id| id.to_string())) })
    }

    /// The runs that ended last, of one owner or of all. The latest comes first.
    pub fn recently_ended(&self, owner: Option<&Name>, limit: usize) -> Result<Vec<Run>> {
        const ENDED: &str = "finished_at IS NOT NULL ORDER BY finished_at DESC, id DESC";
        let select = |source| format!("SELECT record, CAST(id AS TEXT) FROM {source} {ENDED}");
        let page = match owner {
            Some(owner) => {
                let sql = select("runs INDEXED BY runs_by_owner_and_end WHERE owner = ? AND");
                self.page(&sql, [owner], limit)
            }
            None => self.page(&select("runs INDEXED BY runs_by_end WHERE"), (), limit),
        };
        Ok(page?.items)
    }

    /// The oldest first, each with whether it is durable.
    pub fn unfinished_runs(&self) -> Result<Vec<(Run, bool)>> {
        let sql = "SELECT record, is_durable FROM runs WHERE finished_at IS NULL ORDER BY id";
        let rows = self.rows(sql, (), |row| Ok((row.get::<_, String>(0)?, row.get(1)?)))?;
        let parse = |(record, is_durable): (String, _)| Some((super::parse(&record)?, is_durable));
        Ok(rows.into_iter().filter_map(parse).collect())
    }

    /// An owner's finished runs of one kind.
    pub fn kept_runs(&self, owner: &Name, kind: RunKind) -> Result<Total> {
        self.total(owner, &kind.to_string())
    }

    /// The owners and kinds that have more finished runs than this, or more bytes of them.
    pub fn over_limit(&self, Total { count, bytes }: Total) -> Result<Vec<(Name, RunKind)>> {
        let sql = "SELECT json_array(owner, what) FROM totals
                   WHERE what NOT IN ('keys', 'files') AND (count > ? OR bytes > ?)";
        self.records(sql, [count, bytes].map(|limit| limit.min(i64::MAX as u64)))
    }

    /// Sorts the runs whose protection ends by `time` by that end, skips `skipped` of them, and
    /// returns the next.
    pub fn run_to_evict(
        &self,
        owner: &Name,
        kind: RunKind,
        time: &str,
        skipped: u64,
    ) -> Result<Option<RunId>> {
        let sql = "SELECT id FROM runs INDEXED BY runs_to_evict
                   WHERE owner = ? AND kind = ? AND finished_at IS NOT NULL AND protected_until <= ?
                   ORDER BY protected_until LIMIT 1 OFFSET ?";
        Ok(self.column(sql, (owner, kind.to_string(), time, skipped))?.pop())
    }

    /// Removes the first few in that order, but no more than `most`, and returns their numbers.
    pub fn evict_runs(
        &self,
        owner: &Name,
        kind: RunKind,
        time: &str,
        most: u64,
    ) -> Result<Vec<RunId>> {
        let sql = "DELETE FROM runs WHERE id IN (SELECT id FROM runs INDEXED BY runs_to_evict
                     WHERE owner = ? AND kind = ? AND finished_at IS NOT NULL AND protected_until <= ?
                     ORDER BY protected_until LIMIT ?) RETURNING id";
        let values = || (owner, kind.to_string(), time, most.min(BATCH as u64));
        self.freeing(|| {
            self.transaction(|change| {
                change.prepare_cached(sql)?.query_map(values(), |row| row.get(0))?.collect()
            })
        })
    }

    /// Some of the runs that ended before `time`.
    pub fn runs_ended_before(&self, time: &str) -> Result<Vec<RunId>> {
        self.column("SELECT id FROM runs WHERE finished_at < ? LIMIT ?", (time, BATCH))
    }

    /// Returns whether there was such a finished run.
    pub fn remove_run(&self, id: RunId) -> Result<bool> {
        let sql = "DELETE FROM runs WHERE id = ? AND finished_at IS NOT NULL";
        Ok(self.freeing(|| self.change(sql, [id]))? > 0)
    }

    /// Forgets some keys whose runs were removed before `time`, and returns whether there may be
    /// more.
    pub fn expire_keys(&self, time: &str) -> Result<bool> {
        let sql = "DELETE FROM idempotency_keys
                   WHERE run IN (SELECT run FROM idempotency_keys WHERE orphaned_at < ? LIMIT ?)";
        Ok(self.change(sql, (time, BATCH))? == BATCH)
    }
}
