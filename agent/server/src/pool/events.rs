//! Reads the stream of events, and lets NATS forget those that have taken effect on disk.
//!
//! No event is acknowledged. An agent that starts reads all that the stream still has, in order.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use async_nats::jetstream::consumer::{DeliverPolicy, push::OrderedConfig};
use futures_util::StreamExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::Pool;
use super::assignment::{Assignment, Signal};
use crate::bus::{Content, Letter};

const PURGE_EVERY: Duration = Duration::from_secs(2);

/// How far the stream has been dealt with, by its own numbers.
#[derive(Default)]
pub struct Progress {
    pub delivered: watch::Sender<u64>,
    purged: Mutex<u64>,
    /// The parcels of the events between those two.
    parcels: Mutex<Vec<(u64, Content)>>,
}

impl Pool {
    /// Hands each event to its run's errand. It returns only with an error.
    pub(super) async fn deliver_events(&self, progress: &Progress) -> Result<()> {
        let stream = self.bus.events.get_info().await?.state;
        if stream.last_sequence < *progress.delivered.borrow() {
            tracing::error!("NATS has lost events that it had taken");
            progress.delivered.send_replace(0);
            *progress.purged.lock() = 0;
        }
        progress
            .delivered
            .send_modify(|last| *last = stream.first_sequence.saturating_sub(1).max(*last));
        let config = OrderedConfig {
            deliver_subject: self.bus.client.new_inbox(),
            deliver_policy: DeliverPolicy::ByStartSequence {
                start_sequence: *progress.delivered.borrow() + 1,
            },
            ..Default::default()
        };
        let mut messages = self.bus.events.create_consumer(config).await?.messages().await?;
        while let Some(message) = messages.next().await.transpose()? {
            let sequence = message.info().map_err(|error| anyhow!(error))?.stream_sequence;
            if let Some(letter) = Letter::from_message(&message) {
                if matches!(letter.content, Content::Parcel { .. }) {
                    progress.parcels.lock().push((sequence, letter.content.clone()));
                }
                if let Some(assignment) = self.assignment(&letter.attempt) {
                    assignment.tracking.lock().note_event(sequence);
                    let _ = assignment.signals.send(Signal::Letter(letter));
                }
            }
            progress.delivered.send_replace(sequence);
        }
        bail!("the stream of events has ended")
    }

    /// It returns only with an error.
    pub(super) async fn purge_events(&self, progress: &Progress) -> Result<()> {
        loop {
            tokio::time::sleep(PURGE_EVERY).await;
            let (purged, delivered) = (*progress.purged.lock(), *progress.delivered.borrow());
            let mut affected = self.all_assignments();
            affected.retain(|assignment| assignment.tracking.lock().last_event > purged);
            let are_flushed = join_all(affected.iter().map(flush)).await.into_iter().all(|it| it);
            // An errand that was let go has dropped its letters unread.
            if delivered == purged || !are_flushed || self.letting_go.is_cancelled() {
                continue;
            }
            self.bus.events.purge().sequence(delivered + 1).await?;
            *progress.purged.lock() = delivered;
            let mut parcels = progress.parcels.lock();
            parcels
                .extract_if(.., |(at, _)| *at <= delivered)
                .for_each(|(_, it)| self.bus.discard(it));
        }
    }
}

async fn flush(assignment: &Arc<Assignment>) -> bool {
    let (done, outcome) = oneshot::channel();
    let _ = assignment.signals.send(Signal::Flush(done));
    !matches!(outcome.await, Ok(Err(_)))
}
