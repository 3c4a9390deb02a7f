//! Hears the nodes' heartbeats, and decides when a node or a run is lost.
//!
//! Silence counts only while the agent is certain that it hears everything. So an outage of NATS, or a
//! backlog of events, never loses a run that has ended well.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use async_nats::jetstream::kv::Operation;
use futures_util::StreamExt;
use offhost_api::{Name, NodeStatus, Status};
use offhost_device::Lease;
use tokio::sync::watch;

use super::Pool;
use super::events::Progress;
use crate::bus::{Call, Heartbeat, Introduction, Occupant, SeatTaken, VERSION, subjects};
use crate::plans::need_of;

/// A reader that gets no further for this long is started again.
const MAX_STALL: Duration = Duration::from_secs(5);

/// Waits until a reader has got as far as `goal`.
async fn reach(position: &watch::Sender<u64>, goal: u64) -> Result<()> {
    let mut position = position.subscribe();
    while *position.borrow_and_update() < goal {
        tokio::time::timeout(MAX_STALL, position.changed())
            .await
            .context("a stream has stalled")??;
    }
    Ok(())
}

impl Pool {
    /// Does all the listening. It returns only if another agent has taken over.
    pub async fn keep(self: Arc<Self>) -> anyhow::Error {
        let progress = Progress::default();
        loop {
            let heard = watch::Sender::new(0);
            let listen = async {
                self.bus.provision().await?;
                tokio::select! {
                    failed = self.hear_heartbeats(&heard) => failed,
                    failed = self.deliver_events(&progress) => failed,
                    failed = self.purge_events(&progress) => failed,
                    failed = self.supply_files() => failed,
                    failed = self.review_regularly(&heard, &progress) => failed,
                }
            };
            match self.bus.while_up(listen).await {
                Err(error) if error.is::<SeatTaken>() => return error,
                Err(error) => tracing::warn!("out of touch with the nodes: {error:#}"),
                Ok(()) => {}
            }
            self.roster.admission().set_frozen(true);
            self.roster.review(|_| Some(NodeStatus::Silent));
            tokio::time::sleep(self.bus.beat()).await;
        }
    }

    /// `heard` follows the bucket's revision.
    async fn hear_heartbeats(&self, heard: &watch::Sender<u64>) -> Result<()> {
        let mut entries = self.bus.presence.watch_with_history(">").await?;
        while let Some(entry) = entries.next().await.transpose()? {
            match subjects::node_in_seat(&entry.key) {
                Some(node) if entry.operation == Operation::Put => self.hear(&node, &entry.value),
                Some(node) => {
                    self.roster.see_off(&node);
                    self.abandon_runs_of(&node);
                }
                None => {}
            }
            heard.send_replace(entry.revision);
        }
        bail!("the bucket's watch has ended")
    }

    fn hear(&self, node: &Name, json: &[u8]) {
        let Ok(introduction) = serde_json::from_slice::<Introduction>(json) else { return };
        let heartbeat = match introduction.is_compatible() {
            true => serde_json::from_slice(json)
                .map_err(|error| anyhow!("its heartbeat makes no sense: {error}")),
            false => Err(anyhow!(
                "it is offhost {:.40}, and the agent is {VERSION}",
                introduction.version
            )),
        };
        match heartbeat {
            Ok(Occupant { news, .. }) => self.take_in(node, Arc::new(news)),
            Err(cause) => {
                let message = format!("the node `{node}` is refused, as {cause}");
                tracing::warn!("{}", message.escape_debug());
                self.bus.tell(subjects::refusals(node), message.into());
                self.roster.refuse(node, format!("{:.40}", introduction.version));
                self.abandon_runs_of(node);
            }
        }
    }

    fn take_in(&self, node: &Name, heartbeat: Arc<Heartbeat>) {
        self.roster.hear(node, Arc::clone(&heartbeat), || self.take_stock(node, &heartbeat));
        for (attempt, memory) in &heartbeat.runs {
            let Some(assignment) = self.assignment(attempt).filter(|it| it.node == *node) else {
                let message = "interrupted, as the agent has given it up".into();
                let stop = Call::Stop(attempt.clone(), Status::Interrupted, message);
                self.bus.call(node, &stop);
                continue;
            };
            assignment.pass_stop_on();
            assignment.tracking.lock().confirm(memory);
        }
        if heartbeat.timeout != self.bus.node_timeout() {
            self.bus.call(node, &Call::SetTimeout(self.bus.node_timeout()));
        }
    }

    /// A node that joins may have runs already, from before the agent's start or before it was cut off.
    fn take_stock(&self, node: &Name, heartbeat: &Heartbeat) {
        for assignment in self.assignments_on(node) {
            let need = need_of(assignment.plan.definition()).on(&assignment.devices);
            let adopted = self.roster.admission().adopt(node, assignment.lane.clone(), &need);
            assignment.leases.lock().extend(adopted.map(|it| Arc::new(it) as Lease));
            // An earlier agent's order may still be on its way, to a mailbox that this one does not know.
            if assignment.mailbox.is_some() && !heartbeat.runs.contains_key(&assignment.attempt) {
                assignment.tracking.lock().abandon();
            }
        }
    }

    fn abandon_runs_of(&self, node: &Name) {
        for assignment in self.assignments_on(node) {
            assignment.tracking.lock().abandon();
        }
    }

    async fn review_regularly(
        &self,
        heard: &watch::Sender<u64>,
        progress: &Progress,
    ) -> Result<()> {
        let listening_since = Instant::now();
        reach(heard, self.renew_seat().await?).await?;
        self.roster.admission().set_frozen(false);
        loop {
            let horizon = Instant::now();
            reach(heard, self.renew_seat().await?).await?;
            let last_event = self.bus.events.get_info().await?.state.last_sequence;
            reach(&progress.delivered, last_event).await?;
            self.review(listening_since, horizon);
            tokio::time::sleep(self.bus.beat()).await;
        }
    }

    /// All that the nodes have sent between these two times has been heard.
    fn review(&self, listening_since: Instant, horizon: Instant) {
        let quiet_for =
            |last: Instant| horizon.saturating_duration_since(last.max(listening_since));
        let (timeout, silence) = (self.bus.node_timeout(), self.bus.silence());
        let lost_nodes = self.roster.review(|heard_at| match quiet_for(heard_at) {
            time if time > timeout => Some(NodeStatus::Lost),
            time => (time > silence).then_some(NodeStatus::Silent),
        });
        for assignment in self.all_assignments() {
            let tracking = assignment.tracking.lock();
            if lost_nodes.contains(&assignment.node)
                || tracking.was_abandoned_before(horizon)
                || quiet_for(tracking.confirmed_at) > timeout
            {
                assignment.lost.cancel();
            }
        }
    }
}
