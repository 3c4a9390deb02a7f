//! Removes what is past the operator's limits.
//!
//! A token's jobs, instances and requests each have those limits to themselves. A result that no one
//! has fetched is protected from them for a day, and new work is refused instead. One that has just
//! been fetched stays for a moment more, but is never a reason to refuse.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::Runs;
use crate::Result;
use crate::storage::disk;
use crate::store::Total;
use offhost_api::{Name, Run, RunId, RunKind};

const DAY: Duration = Duration::from_secs(86_400);
/// A fetched run is kept for this long, because a client asks for its status, report and files in
/// separate requests.
pub const FETCHING_TIME: Duration = Duration::from_secs(10);
const SWEEP_EVERY: Duration = Duration::from_secs(2);
/// The sweep's time grows with the number of uploads, so it is limited to this share of a core.
const UPLOADS_SHARE: u32 = 200;

fn ago(time: Duration) -> String {
    offhost_api::timestamp(
        SystemTime::now().checked_sub(time).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH),
    )
}

fn ahead(time: Duration) -> String {
    offhost_api::timestamp(SystemTime::now() + time)
}

/// The time until which a run that ends now cannot be evicted, unless it is fetched. Instances are
/// not protected, as no one waits for their results.
pub fn protection(kind: RunKind) -> String {
    ahead(if kind == RunKind::Instance { FETCHING_TIME } else { DAY + FETCHING_TIME })
}

impl Runs {
    fn keep_limit(&self) -> Total {
        Total { count: self.settings.keep_runs, bytes: self.settings.keep_bytes.0 }
    }

    /// Notes that a run's results have been fetched, so that it may be evicted after `grace`.
    pub fn note_fetched(&self, id: RunId, grace: Duration) {
        // If this is not stored, the run is only kept for longer.
        let _ = self.storage.store.shorten_protection(id, &ahead(grace));
    }

    /// Evicts an owner's unprotected runs of one kind while they are over the limits, and returns
    /// what is left. Over the limit on bytes, a protection that ends within `haste` counts as
    /// ended.
    fn trim(&self, owner: &Name, kind: RunKind, haste: Duration) -> Result<Total> {
        let limit = self.keep_limit();
        loop {
            let kept = self.storage.store.kept_runs(owner, kind)?;
            let (time, most) = match (kept.bytes > limit.bytes, kept.count > limit.count) {
                (true, _) => (ahead(haste), 1),
                (false, true) => (offhost_api::now(), kept.count - limit.count),
                (false, false) => return Ok(kept),
            };
            match &self.storage.store.evict_runs(owner, kind, &time, most)?[..] {
                [] => return Ok(kept),
                evicted => evicted.iter().for_each(|&id| self.clear_away(id)),
            }
        }
    }

    /// Evicts what it may, and returns whether an owner's unfetched results leave room for new
    /// work.
    ///
    /// Runs that have just been fetched may pass the limit on their number. The limit on bytes
    /// guards the disk, so there they make way at once.
    pub fn make_room_for_results(&self, owner: &Name, kind: RunKind) -> Result<bool> {
        let (kept, limit) = (self.trim(owner, kind, FETCHING_TIME)?, self.keep_limit());
        let is_soon_within = match kept.count.saturating_sub(limit.count) {
            0 => true,
            excess => self
                .storage
                .store
                .run_to_evict(owner, kind, &ahead(FETCHING_TIME), excess - 1)?
                .is_some(),
        };
        Ok(is_soon_within && kept.bytes <= limit.bytes)
    }

    /// Refuses new work whose results could be kept only by dropping some that no one has fetched.
    pub fn check_room_for_results(&self, owner: &Name, kind: RunKind) -> Result<()> {
        require!(
            self.make_room_for_results(owner, kind)?,
            Busy,
            "`{owner}` has more unfetched {kind}s than the agent's --keep-runs of {} or --keep-bytes \
             of {} allow; get some with `offhost fetch` or `offhost logs`, use `offhost remove`, or \
             wait until they are a day old",
            self.settings.keep_runs,
            self.settings.keep_bytes
        );
        Ok(())
    }

    /// Removes a finished run because someone asks for that.
    pub fn remove(&self, run: &Run) -> Result<()> {
        let id = run.id;
        require!(run.status.is_final(), Conflict, "run {id} has not ended yet; cancel it first");
        self.store_late_ends()?;
        self.discard_run(id)?;
        self.storage.store.sync()
    }

    fn discard_run(&self, id: RunId) -> Result<()> {
        if self.storage.store.remove_run(id)? {
            self.clear_away(id);
        }
        Ok(())
    }

    /// Removes what is left of a run once its row is gone.
    fn clear_away(&self, id: RunId) {
        self.forget(id);
        // The folder is renamed first, so that no reader sees it half deleted. A full disk may
        // have no room for the new name.
        let folder = self.storage.layout.run(id).0;
        let doomed = self.storage.layout.scratch().join(format!("run-{id}"));
        if folder.exists() {
            disk::remove(std::fs::rename(&folder, &doomed).map_or(&folder, |()| &doomed));
        }
    }

    pub async fn sweep_regularly(self: Arc<Self>) {
        let mut uploads_due = Instant::now();
        while !self.tasks.draining.is_cancelled() {
            let swept = self.tasks.blocking_on(&self, move |runs| runs.sweep(uploads_due)).await;
            match swept {
                Ok(due) => uploads_due = due,
                Err(problem) => tracing::warn!(%problem, "cannot sweep"),
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }

    /// Returns the time at which the uploads are next due.
    fn sweep(&self, uploads_due: Instant) -> Result<Instant> {
        self.move_all_to_disk();
        let keep_for = self.settings.keep_for.0;
        while let expired @ [_, ..] = &self.storage.store.runs_ended_before(&ago(keep_for))?[..]
            && !self.tasks.draining.is_cancelled()
        {
            expired.iter().try_for_each(|&id| self.discard_run(id))?;
        }
        for (owner, kind) in self.storage.store.over_limit(self.keep_limit())? {
            self.trim(&owner, kind, Duration::ZERO)?;
        }
        self.store_late_ends()?;
        while self.storage.store.expire_keys(&ago(DAY))? {}
        self.storage.store.reserve.restore();

        let start = Instant::now();
        if start < uploads_due {
            return Ok(uploads_due);
        }
        self.storage.sweep_uploads(&ago(self.settings.keep_uploads.0))?;
        Ok(start + (UPLOADS_SHARE * start.elapsed()).min(Duration::from_secs(3600)))
    }
}
