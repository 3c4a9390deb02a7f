//! The streams and buckets of a pool. The agent makes them.

use std::time::Duration;

use anyhow::{Result, anyhow};
use async_nats::jetstream::context::{CreateStreamError, CreateStreamErrorKind};
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy};
use async_nats::jetstream::{self, ErrorCode};

use super::{Connection, subjects};

pub const ORDERS: &str = "OFFHOST_ORDERS";
pub const EVENTS: &str = "OFFHOST_EVENTS";
pub const PRESENCE: &str = "offhost_presence";
pub const CLAIMS: &str = "offhost_claims";
pub const FILES: &str = "offhost_files";
pub const PARCELS: &str = "offhost_parcels";

/// Orders, and the claims that answer them, are kept for this long. It is over twice the longest node
/// timeout, after which neither side acts on an order any more.
pub const ORDER_LIFETIME: Duration = Duration::from_secs(30 * 60);
/// A node that needs a file later has the agent put it there again.
const FILE_LIFETIME: Duration = Duration::from_secs(10 * 60);
/// How long results can wait for an agent that is down.
const PARCEL_LIFETIME: Duration = Duration::from_secs(7 * 86_400);
/// Every stream reserves its room, so that one that is full stops no heartbeat. Nodes keep their
/// events while there is no room for them, and files make way for newer ones.
const STREAM_BYTES: i64 = 256 << 20;
/// Parcels get as much as NATS can spare, up to this.
const MAX_PARCEL_BYTES: i64 = 64 << 30;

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
    pub(super) fn bucket(&self, name: &str, max_age: Duration) -> stream::Config {
        let stream = self.stream(&format!("KV_{name}"), &format!("$KV.{name}.>"));
        stream::Config { max_messages_per_subject: 1, max_age, allow_rollup: true, ..stream }
    }

    /// The same for an object store.
    fn object_store(&self, name: &str, max_age: Duration) -> stream::Config {
        let stream = self.stream(&format!("OBJ_{name}"), &format!("$O.{name}.>"));
        stream::Config { max_age, allow_rollup: true, ..stream }
    }

    /// Makes whatever is missing. The store of parcels comes last, as it takes the room that is left.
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
}
