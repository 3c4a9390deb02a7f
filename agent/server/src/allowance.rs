//! One token's share of the agent's threads and memory, for its requests.
//!
//! A token that asks for more waits for its own earlier requests, and no other token notices.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use tokio::sync::{Mutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use crate::Result;
use crate::tasks::Tasks;
use crate::watching::Views;

/// For the bodies of requests, and again for responses that are not yet sent.
const BUFFERED_BYTES: usize = 16 << 20;
const CONCURRENT_SUBMISSIONS: usize = 8;
/// A token may make answers for this long without a rest. Beyond it, it gets a share of one core.
const BURST: Duration = Duration::from_millis(500);
const SHARE_OF_CORE: u32 = 4;

pub struct Allowance {
    incoming: Arc<Semaphore>,
    outgoing: Arc<Semaphore>,
    submissions: Arc<Semaphore>,
    /// Held while an answer is made. It has the time at which the work so far will be paid off.
    answering: Arc<Mutex<Instant>>,
    pub views: Views,
}

impl Default for Allowance {
    fn default() -> Self {
        let [incoming, outgoing, submissions] =
            [BUFFERED_BYTES, BUFFERED_BYTES, CONCURRENT_SUBMISSIONS]
                .map(|n| Arc::new(Semaphore::new(n)));
        let answering = Arc::new(Mutex::new(Instant::now()));
        Self { incoming, outgoing, submissions, answering, views: Views::default() }
    }
}

/// A part of an allowance, which is given back when this is dropped.
pub type Permit = OwnedSemaphorePermit;

/// The token's next piece of work waits until this is dropped.
pub type Turn = OwnedMutexGuard<Instant>;

async fn take(semaphore: &Arc<Semaphore>, count: usize) -> Permit {
    let count = count.min(BUFFERED_BYTES) as u32;
    Arc::clone(semaphore).acquire_many_owned(count).await.expect("it is never closed")
}

/// A response's bytes, which hold their permit until the last of them has been sent.
struct Outgoing(Vec<u8>, #[expect(dead_code, reason = "it is only held")] Permit);

impl AsRef<[u8]> for Outgoing {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Allowance {
    pub async fn receive(&self, bytes: usize) -> Permit {
        take(&self.incoming, bytes).await
    }

    pub async fn send(&self, bytes: usize) -> Permit {
        take(&self.outgoing, bytes).await
    }

    pub async fn submit(&self) -> Permit {
        take(&self.submissions, 1).await
    }

    /// Does what may block and take time on another thread, for one request of the token at a time.
    pub async fn work<T: Send + 'static>(
        &self,
        tasks: &Tasks,
        make: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<(Turn, T)> {
        let mut paid_off_at = Arc::clone(&self.answering).lock_owned().await;
        let debt = paid_off_at.saturating_duration_since(Instant::now());
        if debt > SHARE_OF_CORE * BURST {
            tokio::time::sleep(debt - SHARE_OF_CORE * BURST).await;
        }
        // The turn goes with the work, which goes on even if the caller hangs up.
        let (turn, made) = tasks
            .blocking(move || {
                let (start, before) = (Instant::now(), thread_time());
                let made = make();
                *paid_off_at = start.max(*paid_off_at) + SHARE_OF_CORE * (thread_time() - before);
                Ok((paid_off_at, made))
            })
            .await?;
        Ok((turn, made?))
    }

    /// The same for work that makes the bytes of a response, and something else besides.
    pub async fn render<T: Send + 'static>(
        &self,
        tasks: &Tasks,
        make: impl FnOnce() -> Result<(Vec<u8>, T)> + Send + 'static,
    ) -> Result<(Bytes, T)> {
        let (_turn, (mut bytes, more)) = self.work(tasks, make).await?;
        bytes.shrink_to_fit();
        let permit = self.send(bytes.len()).await;
        Ok((Bytes::from_owner(Outgoing(bytes, permit)), more))
    }
}

/// The processor time of this thread. Waiting for the database or the disk is not a token's doing.
fn thread_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.try_into().unwrap_or_default()
}
