//! The streams and buckets of a pool. The agent makes them.

use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy, Stream};
use async_nats::jetstream::{self, kv};

use super::{Connection, Shelf, subjects};

const ORDERS: &str = "OFFHOST_ORDERS";
const EVENTS: &str = "OFFHOST_EVENTS";
const PRESENCE: &str = "offhost_presence";
const CLAIMS: &str = "offhost_claims";
const FILES: &str = "offhost_files";
const PARCELS: &str = "offhost_parcels";

/// Orders, and the claims that answer them, are kept for this long. It is over twice the longest node
/// timeout, after which neither side acts on an order any more.
pub const ORDER_LIFETIME: Duration = Duration::from_secs(30 * 60);
/// A node that needs a file later has the agent put it there again.
const FILE_LIFETIME: Duration = Duration::from_secs(10 * 60);
/// So long may results wait for an agent.
const PARCEL_LIFETIME: Duration = Duration::from_secs(7 * 86_400);
/// Past this, nodes keep their logs until the agent has caught up.
const EVENT_BYTES: i64 = 1 << 30;

pub struct Bus {
    connection: Connection,
    pub jetstream: jetstream::Context,
    pub orders: Stream<()>,
    pub events: Stream<()>,
    pub presence: kv::Store,
    pub(super) claims: kv::Store,
    pub files: Shelf,
    pub(super) parcels: Shelf,
    /// For the contents of large letters.
    pub(super) scratch: PathBuf,
}

impl Deref for Bus {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Bus {
    /// How long a seat lasted unless it was renewed, when this was opened.
    pub fn seat_lifetime(&self) -> Duration {
        self.presence.stream.cached_info().config.max_age
    }

    /// Has seats expire after this agent's node timeout, which an earlier one may have set otherwise.
    pub async fn adjust_seat_lifetime(&self) -> Result<()> {
        if self.seat_lifetime() != self.node_timeout() {
            self.jetstream.update_key_value(self.bucket(PRESENCE, self.node_timeout())).await?;
        }
        Ok(())
    }
}

impl Connection {
    fn replicas(&self) -> usize {
        if self.client.server_info().cluster.is_some() { 3 } else { 1 }
    }

    fn bucket(&self, name: &str, max_age: Duration) -> kv::Config {
        kv::Config {
            bucket: name.into(),
            history: 1,
            max_age,
            num_replicas: self.replicas(),
            ..Default::default()
        }
    }

    /// Makes whatever is missing.
    pub async fn provision(&self) -> Result<()> {
        let jetstream = jetstream::new(self.client.clone());
        let num_replicas = self.replicas();
        let stream = |name: &str, subject: &str| stream::Config {
            name: name.into(),
            subjects: vec![subject.into()],
            discard: DiscardPolicy::New,
            num_replicas,
            ..Default::default()
        };
        let orders = stream::Config {
            retention: RetentionPolicy::WorkQueue,
            max_age: ORDER_LIFETIME,
            ..stream(ORDERS, &subjects::orders("*"))
        };
        let events = stream::Config { max_bytes: EVENT_BYTES, ..stream(EVENTS, subjects::EVENTS) };
        for config in [orders, events] {
            let name = config.name.clone();
            jetstream
                .get_or_create_stream(config)
                .await
                .with_context(|| format!("cannot make {name}"))?;
        }
        for (name, max_age) in [(PRESENCE, self.node_timeout()), (CLAIMS, ORDER_LIFETIME)] {
            if jetstream.get_key_value(name).await.is_err() {
                let made = jetstream.create_key_value(self.bucket(name, max_age)).await;
                made.with_context(|| format!("cannot make {name}"))?;
            }
        }
        for (name, max_age) in [(FILES, FILE_LIFETIME), (PARCELS, PARCEL_LIFETIME)] {
            let config = jetstream::object_store::Config {
                bucket: name.into(),
                max_age,
                num_replicas,
                ..Default::default()
            };
            if jetstream.get_object_store(name).await.is_err() {
                jetstream
                    .create_object_store(config)
                    .await
                    .with_context(|| format!("cannot make {name}"))?;
            }
        }
        Ok(())
    }

    /// Waits until an agent has made the streams.
    pub async fn into_bus(self, scratch: PathBuf) -> Result<Bus> {
        let jetstream = jetstream::new(self.client.clone());
        let open = || async {
            let buckets =
                (jetstream.get_key_value(PRESENCE).await?, jetstream.get_key_value(CLAIMS).await?);
            Ok((
                buckets,
                jetstream.get_object_store(FILES).await?,
                jetstream.get_object_store(PARCELS).await?,
            ))
        };
        let ((presence, claims), files, parcels) = loop {
            match self.retry(open).await {
                Ok(opened) => break opened,
                Err(error) => tracing::warn!("no agent has started with this NATS yet: {error}"),
            }
        };
        Ok(Bus {
            connection: self,
            orders: jetstream.get_stream_no_info(ORDERS).await?,
            events: jetstream.get_stream_no_info(EVENTS).await?,
            jetstream,
            presence,
            claims,
            files: Shelf(files),
            parcels: Shelf(parcels),
            scratch,
        })
    }
}
