//! The streams and buckets of a pool. The agent makes them.

use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_nats::jetstream::context::{CreateStreamError, CreateStreamErrorKind};
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy, Stream};
use async_nats::jetstream::{self, ErrorCode, kv};

use futures_util::FutureExt;
use offhost_api::Size;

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
/// Every stream reserves its room, so that one that is full stops no heartbeat. Nodes keep their
/// events while there is no room for them, and files make way for newer ones.
const STREAM_BYTES: i64 = 256 << 20;
/// Parcels get as much as NATS can spare, up to this.
const MAX_PARCEL_BYTES: i64 = 64 << 30;

pub struct Bus {
    connection: Connection,
    pub jetstream: jetstream::Context,
    pub orders: Stream<()>,
    pub events: Stream<()>,
    pub presence: kv::Store,
    pub(super) claims: kv::Store,
    pub files: Shelf,
    pub(super) parcels: Shelf,
    /// Half of the room for all of them.
    pub(super) largest_parcel: Size,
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
            self.jetstream.update_stream(self.bucket(PRESENCE, self.node_timeout())).await?;
        }
        Ok(())
    }
}

fn lacks_room(error: &CreateStreamError) -> bool {
    let codes = [
        ErrorCode::STORAGE_RESOURCES_EXCEEDED,
        ErrorCode::CLUSTER_NO_PEERS,
        ErrorCode::STREAM_MAX_STREAM_BYTES_EXCEEDED,
    ];
    matches!(error.kind(), CreateStreamErrorKind::JetStream(error) if codes.contains(&error.error_code()))
}

fn cannot_make(stream: &str, error: CreateStreamError) -> anyhow::Error {
    let advice = if lacks_room(&error) {
        "; it needs 1.5 GiB, on three servers if it is a cluster"
    } else {
        ""
    };
    anyhow!("cannot make the stream {stream}: {error}{advice}")
}

impl Connection {
    fn stream(&self, name: &str, subject: &str) -> stream::Config {
        stream::Config {
            name: name.into(),
            subjects: vec![subject.into()],
            max_bytes: STREAM_BYTES,
            discard: DiscardPolicy::New,
            num_replicas: if self.client.server_info().cluster.is_some() { 3 } else { 1 },
            ..Default::default()
        }
    }

    /// A bucket is a stream of this shape. The library's own way to make one needs NATS 2.10, and
    /// would let a server that is behind answer reads.
    fn bucket(&self, name: &str, max_age: Duration) -> stream::Config {
        let stream = self.stream(&format!("KV_{name}"), &format!("$KV.{name}.>"));
        stream::Config { max_messages_per_subject: 1, max_age, allow_rollup: true, ..stream }
    }

    /// The same for an object store.
    fn object_store(&self, name: &str, max_age: Duration) -> stream::Config {
        let stream = self.stream(&format!("OBJ_{name}"), &format!("$O.{name}.>"));
        stream::Config { max_age, allow_rollup: true, ..stream }
    }

    /// Makes whatever is missing.
    pub async fn provision(&self) -> Result<()> {
        let jetstream = jetstream::new(self.client.clone());
        let (orders, retention) =
            (self.stream(ORDERS, &subjects::orders("*")), RetentionPolicy::WorkQueue);
        for config in [
            stream::Config { retention, max_age: ORDER_LIFETIME, ..orders },
            self.stream(EVENTS, subjects::EVENTS),
            self.bucket(PRESENCE, self.node_timeout()),
            self.bucket(CLAIMS, ORDER_LIFETIME),
            stream::Config {
                discard: DiscardPolicy::Old,
                ..self.object_store(FILES, FILE_LIFETIME)
            },
        ] {
            let name = config.name.clone();
            jetstream
                .get_or_create_stream(config)
                .await
                .map_err(|error| cannot_make(&name, error))?;
        }
        let mut parcels = stream::Config {
            max_bytes: MAX_PARCEL_BYTES,
            ..self.object_store(PARCELS, PARCEL_LIFETIME)
        };
        while let Err(error) = jetstream.get_or_create_stream(parcels.clone()).await {
            parcels.max_bytes /= 2;
            if !lacks_room(&error) || parcels.max_bytes < STREAM_BYTES {
                return Err(cannot_make(&parcels.name, error));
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
            let files = jetstream.get_object_store(FILES).await?;
            let parcels = jetstream.get_object_store(PARCELS).await?;
            let room = jetstream
                .get_stream(format!("OBJ_{PARCELS}"))
                .await?
                .cached_info()
                .config
                .max_bytes;
            Ok((buckets, files, parcels, room))
        };
        let open = || {
            open()
                .map(|opened: Result<_>| opened.context("no agent has started with this NATS yet"))
        };
        let ((presence, claims), files, parcels, room) = loop {
            if let Ok(opened) = self.retry(open).await {
                break opened;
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
            largest_parcel: Size(room as u64 / 2),
            scratch,
        })
    }
}
