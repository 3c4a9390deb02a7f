//! The work that the agent waits for before it ends.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Result;

#[derive(Clone, Default)]
pub struct Tasks {
    pub tracker: TaskTracker,
    /// Cancelled once the agent takes no more work.
    pub draining: CancellationToken,
}

impl Tasks {
    pub fn check_open(&self) -> Result<()> {
        require!(!self.draining.is_cancelled(), Unavailable, "the agent is stopping");
        Ok(())
    }

    /// Runs a future as a task of its own, so that it finishes even if its caller hangs up.
    pub async fn to_completion<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.tracker.spawn(work).await.map_err(|error| problem!(Internal, "{error}"))?
    }

    /// The same for work that blocks, and so gets a thread.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.tracker.spawn_blocking(work).await.map_err(|error| problem!(Internal, "{error}"))?
    }

    /// The same for work on a shared part of the agent.
    pub async fn blocking_on<P: Send + Sync + 'static, T: Send + 'static>(
        &self,
        part: &Arc<P>,
        work: impl FnOnce(&Arc<P>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let part = Arc::clone(part);
        self.blocking(move || work(&part)).await
    }
}
