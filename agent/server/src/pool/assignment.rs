//! A run on a node, as the agent's other tasks see it.

use std::fs::File;
use std::io::{self, Seek};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::Request;
use offhost_api::worker::Question;
use offhost_api::{Activity, DeviceActivity, DeviceId, Missing, Name, Selection, TablePage};
use offhost_device::Lease;
use offhost_sandbox::{Checkpoint, Stop};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::tracking::Tracking;
use crate::admission::Lane;
use crate::bus::{Attempt, Body, Bus, Call, Content, Draft, Letter, Order, subjects, to_json};
use crate::plans::Plan;
use crate::runs::Link;
use crate::storage::RunFolder;

/// A little more than a node gives its worker.
const MAX_ANSWER_TIME: Duration = Duration::from_secs(6);
const MAX_TRACE_TIME: Duration = Duration::from_secs(120);

/// What an errand is told, in the order of the stream of events.
pub enum Signal {
    Letter(Letter),
    /// Answered once all earlier letters have taken effect on disk, or dropped once the run's end has.
    Flush(oneshot::Sender<io::Result<()>>),
}

pub struct Assignment {
    pub attempt: Attempt,
    pub node: Name,
    /// Where its orders go. One that was adopted needs no more.
    pub mailbox: Option<String>,
    pub lane: Lane,
    pub plan: Arc<Plan>,
    pub devices: Vec<DeviceId>,
    pub folder: RunFolder,
    pub stop: Stop,
    pub bus: Arc<Bus>,
    /// The size of the stream limits what can wait here.
    pub signals: mpsc::UnboundedSender<Signal>,
    /// Cancelled once no more letters can be expected.
    pub lost: CancellationToken,
    /// Cancelled once its errand has ended.
    pub over: CancellationToken,
    /// The orders that it has been sent.
    pub orders: AtomicU64,
    /// The latest of those, whose parcel its node may never collect.
    pub last_order: Mutex<Option<Content>>,
    /// Why it cannot go on, if an order could not be sent.
    pub trouble: OnceLock<String>,
    pub tracking: Mutex<Tracking>,
    /// Its first reservation, and one for each time that its node has joined again since.
    pub leases: Mutex<Vec<Lease>>,
    /// What to show while its node does not answer.
    pub last_activity: Mutex<Option<Activity>>,
}

impl Assignment {
    /// Sends an order in the background, for as long as the run lasts.
    pub fn order(self: &Arc<Self>, draft: Draft) {
        let (this, number) = (Arc::clone(self), self.orders.fetch_add(1, Relaxed) + 1);
        tokio::spawn(self.over.clone().run_until_cancelled_owned(async move {
            let Self { bus, attempt, mailbox, .. } = &*this;
            let content = match bus.seal(draft).await {
                Ok(content) => content,
                Err(error) => return this.fail_to_send(format_args!("{error:#}")),
            };
            *this.last_order.lock() = Some(content.clone());
            let letter = Letter { attempt: attempt.clone(), number, content };
            bus.post(&subjects::orders(mailbox.as_deref().unwrap_or_default()), &letter).await;
        }));
    }

    fn fail_to_send(&self, cause: impl std::fmt::Display) {
        let _ = self.trouble.set(format!("cannot send its input to its node: {cause}"));
        self.lost.cancel();
    }

    /// Passes on a request to stop, if there is one. Each heartbeat has it repeated.
    pub fn pass_stop_on(&self) {
        if let Some((status, message)) = self.stop.reason().cloned() {
            self.call(&Call::Stop(self.attempt.clone(), status, message));
        }
    }

    pub fn call(&self, call: &Call) {
        self.bus.call(&self.node, call);
    }

    fn ask<T: DeserializeOwned>(
        &self,
        question: Question,
        patience: Duration,
    ) -> Result<(T, Body)> {
        let Self { bus, attempt, node, .. } = self;
        let payload = to_json(&Call::Show(attempt.clone(), question)).into();
        let exchange = async {
            let request = Request::new().payload(payload).timeout(None);
            let answer = bus.client.send_request(subjects::calls(node), request).await?;
            let Letter { content, .. } =
                Letter::from_message(&answer).context("its node has no answer")?;
            let opened = bus.open(&content).await;
            bus.discard(content);
            opened
        };
        anyhow::ensure!(bus.is_up() && !self.is_overdue(), "its node is out of reach");
        let answer = tokio::time::timeout(patience, self.over.run_until_cancelled(exchange));
        tokio::task::block_in_place(|| Handle::current().block_on(answer))?
            .context("it has ended")?
    }

    /// Viewers must not wait for a node that has gone silent.
    fn is_overdue(&self) -> bool {
        self.tracking.lock().confirmed_at.elapsed() > self.bus.silence()
    }
}

/// A run reaches its node through its assignment.
pub struct Remote(pub Arc<Assignment>);

impl Link for Remote {
    fn activity(&self) -> Option<Activity> {
        let answer = self.0.ask(Question::Activity, MAX_ANSWER_TIME);
        let latest = &mut *self.0.last_activity.lock();
        *latest = answer.ok().map(|(activity, _)| activity).or(latest.take());
        let shown = || latest.clone().unwrap_or_else(|| Activity::unknown(Missing::NotStarted));
        (!self.0.over.is_cancelled()).then(shown)
    }

    fn page(&self, selection: &Selection) -> Option<TablePage> {
        Some(self.0.ask(Question::Mappings(selection.clone()), MAX_ANSWER_TIME).ok()?.0)
    }

    fn last_view(&self) -> Option<Arc<Checkpoint>> {
        None
    }

    fn device_memory(&self) -> Vec<DeviceActivity> {
        self.0.tracking.lock().memory.clone()
    }

    fn write_trace(&self, mut file: &File) -> io::Result<()> {
        let ((), mut trace) =
            self.0.ask(Question::Trace, MAX_TRACE_TIME).map_err(io::Error::other)?;
        io::copy(&mut trace, &mut file).map(drop)
    }

    fn send_request(&self, arguments: Vec<String>, body: Option<&File>) -> io::Result<()> {
        let write = || {
            let order = Order::Request { arguments, has_body: body.is_some() };
            let mut draft = self.0.bus.draft(&order)?;
            if let Some(mut body) = body {
                body.rewind()?;
                io::copy(&mut body, &mut draft)?;
            }
            io::Result::Ok(draft)
        };
        write().map(|draft| self.0.order(draft)).inspect_err(|error| self.0.fail_to_send(error))
    }

    fn end_requests(&self) {
        self.0.call(&Call::EndRequests(self.0.attempt.clone()));
    }
}
