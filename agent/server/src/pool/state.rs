//! The state of a pool, which its tasks share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use offhost_api::{Digest, Name};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::assignment::Assignment;
use super::roster::Roster;
use crate::admission::Admission;
use crate::bus::{Attempt, Bus, Connection, NoNews, Seat, SeatTaken, subjects};
use crate::locks::Locks;
use crate::storage::Storage;
use crate::{NatsSettings, Settings};

/// NATS may be starting at the same moment.
const CONNECTION_PATIENCE: Duration = Duration::from_secs(10);

pub struct Pool {
    pub roster: Roster,
    /// Cancelled when the agent stops. Its jobs go on, and the next agent adopts them.
    pub letting_go: CancellationToken,
    pub(super) bus: Arc<Bus>,
    pub(super) storage: Arc<Storage>,
    pub(super) assignments: Mutex<HashMap<Attempt, Arc<Assignment>>>,
    pub(super) supplying: Locks<Digest>,
    pub(super) seat: tokio::sync::Mutex<Seat>,
}

impl Pool {
    /// Nothing is heard from nodes until [`Self::keep`].
    pub async fn open(
        nats: &NatsSettings,
        settings: &Settings,
        storage: Arc<Storage>,
        admission: Arc<Admission>,
    ) -> Result<Arc<Self>> {
        let timeout = settings.node_timeout.0;
        let connection =
            Connection::open(nats, "offhost agent", timeout, CONNECTION_PATIENCE).await?;
        connection.retry(|| connection.provision()).await.context("cannot use NATS")?;
        admission.set_frozen(true);
        let complaint = "another agent is using this NATS, and a pool has only one";
        let pool = Arc::new(Self {
            roster: Roster::new(admission, storage.store.drained_nodes()?),
            letting_go: CancellationToken::new(),
            bus: Arc::new(Bus::attach(connection, storage.layout.scratch()).await?),
            assignments: Mutex::default(),
            supplying: Locks::default(),
            seat: Seat::new(subjects::AGENT.into(), storage.layout.identity()?, complaint.into())
                .into(),
            storage,
        });
        let take_seat = || async {
            match pool.renew_seat().await {
                Err(error) if !error.is::<SeatTaken>() => Err(error),
                settled => Ok(settled),
            }
        };
        pool.bus.retry(take_seat).await??;
        pool.bus.retry(|| pool.bus.adjust_seat_lifetime()).await?;
        Ok(pool)
    }

    pub(super) async fn renew_seat(&self) -> Result<u64> {
        self.seat.lock().await.renew(&self.bus, NoNews {}).await
    }

    /// Lets an agent with another state start at once.
    pub async fn leave(&self) {
        let leave = async { self.seat.lock().await.leave(&self.bus).await };
        let _ = tokio::time::timeout(self.bus.beat(), leave).await;
    }

    /// A drained node finishes its jobs, gives its services up, and takes nothing new. That outlasts
    /// restarts of the node and of the agent.
    pub fn set_drained(&self, node: &Name, is_drained: bool) -> crate::Result<()> {
        self.roster
            .set_drained(node, is_drained, || self.storage.store.set_drained(node, is_drained))
    }

    pub(super) fn assignment(&self, attempt: &Attempt) -> Option<Arc<Assignment>> {
        self.assignments.lock().get(attempt).cloned()
    }

    pub(super) fn assignments_on(&self, node: &Name) -> Vec<Arc<Assignment>> {
        self.assignments.lock().values().filter(|it| it.node == *node).cloned().collect()
    }

    pub(super) fn all_assignments(&self) -> Vec<Arc<Assignment>> {
        self.assignments.lock().values().cloned().collect()
    }
}
