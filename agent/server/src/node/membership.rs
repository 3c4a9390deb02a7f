//! A node's life: it joins, sends heartbeats, and leaves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::StreamExt;
use tokio::sync::watch;

use super::cache::Cache;
use super::mailbox::Mailbox;
use super::state::Shared;
use crate::admission::Admission;
use crate::bus::{Bus, Connection, Heartbeat, Seat, SeatTaken, VERSION, subjects};
use crate::runner::Runner;
use crate::storage::{Layout, disk};
use crate::{DEFAULT_NODE_TIMEOUT, NodeSettings};

/// How long runs get to end and to be reported once they are interrupted.
const INTERRUPTION_TIME: Duration = Duration::from_secs(5);

/// A node that has found its devices and its pool.
pub struct Node {
    shared: Arc<Shared>,
    seat: Seat,
    drain: Duration,
}

impl Node {
    /// Waits for as long as NATS or the agent's streams are not there.
    pub async fn start(settings: NodeSettings) -> Result<Self> {
        let NodeSettings { name, state, machine, nats, cache, drain } = settings;
        crate::machine::allow_many_files()?;
        let layout =
            open_state(&state).with_context(|| format!("cannot use the state in {state:?}"))?;
        let runner = Runner::start(&machine, &layout)?;
        let client = format!("offhost node {name}");
        let connection =
            Connection::open(&nats, &client, DEFAULT_NODE_TIMEOUT.0, Duration::MAX).await?;
        let complaint =
            format!("the pool has another node that is named `{name}`; give this one a --name");
        let seat = Seat::new(subjects::seat(&name), layout.identity()?, complaint);
        let bus = Bus::attach(connection, layout.scratch()).await?;
        bus.set_node_timeout(bus.seat_lifetime());
        let shared = Arc::new(Shared {
            name,
            bus,
            admission: Admission::new(Arc::clone(&runner.machine.capacity)),
            cache: Cache::open(Arc::clone(&layout), cache)?,
            layout,
            runner,
            hosted: Default::default(),
            tasks: Default::default(),
        });
        Ok(Self { shared, seat, drain: drain.0 })
    }

    /// Serves until `stop`, and then lets its runs finish. `hurry` interrupts them.
    pub async fn serve(
        mut self,
        stop: impl Future<Output = ()>,
        hurry: impl Future<Output = ()>,
    ) -> Result<()> {
        let (shared, drain) = (Arc::clone(&self.shared), self.drain);
        let (leaving, is_leaving) = watch::channel(false);
        let mut refusals = shared.bus.client.subscribe(subjects::refusals(&shared.name)).await?;
        let life = async {
            stop.await;
            tracing::info!("draining");
            leaving.send_replace(true);
            shared.tasks.close();
            tokio::select! {
                () = shared.tasks.wait() => return,
                _ = tokio::time::timeout(drain, hurry) => shared.interrupt_all("stopped"),
            }
            let _ = tokio::time::timeout(INTERRUPTION_TIME, shared.tasks.wait()).await;
        };
        let outcome = tokio::select! {
            () = life => Ok(()),
            Some(refusal) = refusals.next() => Err(anyhow!("{}", String::from_utf8_lossy(&refusal.payload))),
            failed = shared.answer_calls() => failed,
            taken = self.stay_in_touch(is_leaving) => Err(taken),
        };
        let _ = tokio::time::timeout(shared.bus.beat(), self.seat.leave(&shared.bus)).await;
        outcome
    }

    /// It returns only if another node has its name.
    async fn stay_in_touch(&mut self, mut is_leaving: watch::Receiver<bool>) -> anyhow::Error {
        let shared = Arc::clone(&self.shared);
        loop {
            let mailbox = Mailbox::new(Arc::clone(&shared));
            tokio::select! {
                () = mailbox.take_orders() => {}
                beaten = self.beat(&mailbox, &mut is_leaving) => if let Err(taken) = beaten {
                    return taken;
                },
            }
            // The agent may have given its waiting orders to other nodes, so it takes a new mailbox.
            tracing::warn!("cut off from NATS, so all runs are interrupted");
            shared.interrupt_all("was cut off");
        }
    }

    /// Sends heartbeats, until too many in a row have failed.
    async fn beat(
        &mut self,
        mailbox: &Mailbox,
        is_leaving: &mut watch::Receiver<bool>,
    ) -> Result<()> {
        let bus = &self.shared.bus;
        loop {
            let sent_at = Instant::now();
            let heartbeat = self.shared.heartbeat(mailbox, *is_leaving.borrow_and_update());
            // In a cluster a heartbeat may be lost without an error, while the next would get through.
            let patience = bus.node_timeout() / 4;
            let renewal =
                tokio::time::timeout(patience, bus.while_up(self.seat.renew(bus, heartbeat)));
            match mailbox.while_open(renewal).await {
                None => return Ok(()),
                Some(Ok(Ok(_))) => mailbox.prolong(sent_at),
                Some(Ok(Err(error))) if error.is::<SeatTaken>() => return Err(error),
                Some(Ok(Err(error))) => tracing::debug!("a heartbeat has failed: {error:#}"),
                Some(Err(_)) => tracing::debug!("a heartbeat has timed out"),
            }
            let next = tokio::time::timeout_at((sent_at + bus.beat()).into(), is_leaving.changed());
            mailbox.while_open(next).await;
        }
    }
}

impl Shared {
    fn heartbeat(&self, mailbox: &Mailbox, is_leaving: bool) -> Heartbeat {
        let (machine, hosted) = (&self.runner.machine, self.hosted.lock());
        Heartbeat {
            version: VERSION.into(),
            mailbox: mailbox.name.clone(),
            capacity: Arc::clone(&machine.capacity),
            warm_processes: machine.warm_processes(),
            timeout: self.bus.node_timeout(),
            is_leaving,
            runs: hosted
                .iter()
                .map(|(attempt, it)| (attempt.clone(), it.monitor.device_memory()))
                .collect(),
        }
    }
}

fn open_state(folder: &std::path::Path) -> Result<Arc<Layout>> {
    let layout = Layout::lock(folder)?;
    ensure!(!layout.database().exists(), "it is an agent's; give the node a folder of its own");
    // No run outlives its node.
    [layout.runs(), layout.trees()].iter().for_each(|folder| disk::remove(folder));
    Ok(layout.prepare().map(|()| Arc::new(layout))?)
}
