//! A key that one process at a time keeps alive. It expires when that process goes silent.

use anyhow::Result;
use async_nats::jetstream::kv::{Operation, UpdateErrorKind};
use serde::{Deserialize, Serialize};

use super::Bus;
use super::connection::to_json;
use crate::storage::random_name;

/// The value of a seat.
#[derive(Serialize, Deserialize)]
pub struct Occupant<T> {
    /// That of its state folder. A process may take over from an earlier one with the same.
    identity: String,
    process: String,
    #[serde(flatten)]
    pub news: T,
}

/// The news of the agent's seat, and of any seat whose news does not matter.
#[derive(Serialize, Deserialize)]
pub struct NoNews {}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SeatTaken(String);

pub struct Seat {
    key: String,
    identity: String,
    process: String,
    /// What to say if another has it.
    complaint: String,
    /// Zero until it has been taken.
    revision: u64,
}

impl Seat {
    pub fn new(key: String, identity: String, complaint: String) -> Self {
        Self { key, identity, process: random_name(), complaint, revision: 0 }
    }

    /// Takes or keeps it, and returns the bucket's new revision. The error may be a [`SeatTaken`].
    pub async fn renew(&mut self, bus: &Bus, news: impl Serialize) -> Result<u64> {
        let (identity, process) = (self.identity.clone(), self.process.clone());
        let value = to_json(&Occupant { identity, process, news });
        let update = |revision| bus.presence.update(&self.key, value.clone().into(), revision);
        self.revision = match update(self.revision).await {
            // It may also have expired, or the answer to the last renewal was lost.
            Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => {
                update(self.revision_if_free(bus).await?).await?
            }
            updated => updated?,
        };
        Ok(self.revision)
    }

    async fn revision_if_free(&self, bus: &Bus) -> Result<u64> {
        let Some(entry) = bus.presence.entry(&self.key).await? else { return Ok(0) };
        let is_own = |occupant: Occupant<NoNews>| {
            occupant.process == self.process
                || (self.revision == 0 && occupant.identity == self.identity)
        };
        match entry.operation != Operation::Put
            || serde_json::from_slice(&entry.value).is_ok_and(is_own)
        {
            true => Ok(entry.revision),
            false => Err(SeatTaken(self.complaint.clone()).into()),
        }
    }

    /// Frees it at once, unless another has it by now.
    pub async fn leave(&self, bus: &Bus) {
        let _ = bus.presence.delete_expect_revision(&self.key, Some(self.revision)).await;
    }
}
