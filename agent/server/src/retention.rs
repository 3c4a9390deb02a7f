//! Removes what is past the operator's limits.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::model::{self, Time};
use crate::{Agent, Result, layout};

/// So that a busy agent sweeps up after many runs at once.
const SETTLE: Duration = Duration::from_secs(2);
/// Things expire on an idle agent too.
const AT_LEAST_EVERY: Duration = Duration::from_secs(3600);

fn ago(time: Time) -> String {
    model::timestamp(SystemTime::now().checked_sub(time.0).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH))
}

impl Agent {
    pub async fn sweep_when_needed(self: Arc<Self>) {
        while !self.draining.is_cancelled() {
            if let Err(problem) = self.blocking(|agent| agent.sweep()).await {
                tracing::warn!(%problem, "cannot sweep");
                self.untidy.notify_one();
            }
            let _ = tokio::time::timeout(AT_LEAST_EVERY, self.untidy.notified()).await;
            tokio::time::sleep(SETTLE).await;
        }
    }

    fn sweep(&self) -> Result<()> {
        let settings = &self.settings;
        self.views.forget();
        for id in self.store.expire_runs(
            &ago(settings.keep_for),
            settings.keep_runs,
            settings.keep_bytes.0,
        )? {
            layout::remove(&self.layout.run(id).0);
        }
        if let Ok(_alone) = self.sweeping.try_write() {
            let (blobs, trees) =
                (self.store.expire_uploads(&ago(settings.keep_uploads))?, self.store.trees()?);
            layout::remove_unless(&self.layout.blobs(), |name| blobs.contains(name))?;
            layout::remove_unless(&self.layout.trees(), |name| trees.contains(name))?;
        }
        self.store_late_ends()
    }
}
