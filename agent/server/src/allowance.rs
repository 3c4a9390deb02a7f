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

/// A token gets this much memory for request bodies, and as much again for unsent responses.
const BUFFERED_BYTES: usize = 16 << 20;
const CONCURRENT_SUBMISSIONS: usize = 8;
/// A token may use this much processor time in a burst. After that it gets a share of one core.
const BURST: Duration = Duration::from_millis(500);
const SHARE_OF_CORE: u32 = 4;

pub struct Allowance {
    incoming: Arc<Semaphore>,
    outgoing: Arc<Semaphore>,
    submissions: Arc<Semaphore>,
    /// Held while an answer is made. It holds the time at which the token will have earned back the
    /// processor time that it has used.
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

    /// Runs slow or blocking work on another thread. A token's requests take turns.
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
        // The closure owns the turn, because the work goes on even if the caller hangs up.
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

    /// The same for work that returns a response body together with another value.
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

/// The processor time of this thread. It leaves out waits for the database or the disk, which are
/// not the token's fault.
fn thread_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.try_into().unwrap_or_default()
}
