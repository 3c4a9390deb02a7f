//! Where a node takes orders, for as long as it is certain that the agent has not given it up.

use std::collections::{HashSet, VecDeque};
use std::io::{self, Seek};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use async_nats::jetstream::consumer::pull;
use futures_util::StreamExt;
use offhost_api::Status;
use tokio::sync::watch;

use super::state::{Hosted, Shared};
use crate::bus::{Attempt, Content, Letter, ORDER_LIFETIME, Order, subjects};
use crate::storage::random_name;

/// An order that was lost on its way is delivered again after this.
const REDELIVERY_TIME: Duration = Duration::from_secs(1);
/// NATS removes the consumer of a mailbox that no one has read for so long.
const CONSUMER_LIFETIME: Duration = Duration::from_secs(300);

pub struct Mailbox {
    pub name: String,
    shared: Arc<Shared>,
    /// When the latest heartbeat was sent that has got through.
    heard_at: watch::Sender<Option<Instant>>,
}

/// The attempts whose orders may still be repeated. NATS could lose their claims in a power cut.
#[derive(Default)]
struct Seen {
    all: HashSet<Attempt>,
    by_age: VecDeque<(Instant, Attempt)>,
}

impl Seen {
    /// Returns whether it is new.
    fn insert(&mut self, attempt: &Attempt) -> bool {
        while let Some((_, old)) =
            self.by_age.pop_front_if(|(time, _)| time.elapsed() > 2 * ORDER_LIFETIME)
        {
            self.all.remove(&old);
        }
        let is_new = self.all.insert(attempt.clone());
        self.by_age.extend(is_new.then(|| (Instant::now(), attempt.clone())));
        is_new
    }
}

impl Mailbox {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { name: random_name(), shared, heard_at: watch::Sender::default() }
    }

    /// It closes well before the agent counts the node as lost, so that its runs have ended by then.
    fn closes_at(&self) -> Option<Instant> {
        self.heard_at.borrow().map(|time| time + self.shared.bus.node_timeout() * 2 / 3)
    }

    fn is_closed(&self) -> bool {
        self.closes_at().is_some_and(|time| time <= Instant::now())
    }

    /// Notes a heartbeat that has got through.
    pub fn prolong(&self, sent_at: Instant) {
        if !self.is_closed() && self.heard_at.send_replace(Some(sent_at)).is_none() {
            tracing::info!(name = %self.shared.name, "joined");
        }
    }

    /// Gives nothing if the mailbox closes first.
    pub async fn while_open<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let Some(time) = self.closes_at() else { return Some(work.await) };
        tokio::select! {
            biased;
            () = tokio::time::sleep_until(time.into()) => None,
            result = work => Some(result),
        }
    }

    /// Returns if an order arrives once it is closed.
    pub async fn take_orders(&self) {
        let (bus, mut seen) = (&self.shared.bus, Seen::default());
        let _ = self.heard_at.subscribe().wait_for(Option::is_some).await;
        while let Err(error) = bus.while_up(self.consume(&mut seen)).await {
            tracing::debug!("cannot take orders: {error:#}");
            tokio::time::sleep(bus.beat() / 10).await;
        }
    }

    async fn consume(&self, seen: &mut Seen) -> Result<()> {
        let bus = &self.shared.bus;
        let config = pull::Config {
            durable_name: Some(self.name.clone()),
            filter_subject: subjects::orders(&self.name),
            ack_wait: REDELIVERY_TIME,
            inactive_threshold: CONSUMER_LIFETIME,
            ..Default::default()
        };
        let consumer = bus.orders.get_or_create_consumer(&self.name, config).await?;
        let requests = consumer.stream().expires(5 * bus.beat()).heartbeat(bus.beat());
        let mut messages = requests.messages().await?;
        while let Some(message) = messages.next().await.transpose()? {
            if self.is_closed() {
                return Ok(());
            }
            match Letter::from_message(&message) {
                Some(letter @ Letter { number: Letter::FIRST, .. })
                    if seen.insert(&letter.attempt) =>
                {
                    self.shared.host(letter, self.name.clone())
                }
                Some(letter) if letter.number > Letter::FIRST => self.shared.pass_request(letter),
                _ => {}
            }
            let _ = message.ack().await;
        }
        bail!("the consumer has ended")
    }
}

impl Shared {
    fn pass_request(self: &Arc<Self>, Letter { attempt, number, content }: Letter) {
        let is_new = |hosted: &Arc<Hosted>| hosted.last_order.fetch_max(number, Relaxed) < number;
        let (shared, Some(hosted)) = (Arc::clone(self), self.hosted(&attempt).filter(is_new))
        else {
            return;
        };
        tokio::spawn(async move {
            if let Err(error) = shared.give_request(&hosted, &content).await {
                hosted.stop.request(Status::Failed, format!("cannot take a request: {error:#}"));
            }
            shared.bus.discard(content);
        });
    }

    async fn give_request(&self, hosted: &Hosted, content: &Content) -> Result<()> {
        let (Order::Request { arguments, has_body }, mut body) = self.bus.open(content).await?
        else {
            bail!("the agent has sent nonsense");
        };
        tokio::task::block_in_place(|| {
            let mut file =
                has_body.then(|| tempfile::tempfile_in(self.layout.scratch())).transpose()?;
            file.iter_mut()
                .try_for_each(|file| io::copy(&mut body, file).and_then(|_| file.rewind()))?;
            hosted.is_asked.store(true, Relaxed);
            // If the worker does not take it, the request ends with the instance or at its deadline.
            let _ = hosted.monitor.send_request(arguments, file.as_ref());
            Ok(())
        })
    }
}
