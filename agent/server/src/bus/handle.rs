//! A connection together with the streams that it has opened.

use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::jetstream::stream::Stream;
use async_nats::jetstream::{self, kv};
use futures_util::TryFutureExt;
use offhost_api::Size;

use super::streams::{CLAIMS, EVENTS, FILES, ORDERS, PARCELS, PRESENCE};
use super::{Connection, Shelf};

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
    /// Waits until an agent has made the streams.
    pub async fn attach(connection: Connection, scratch: PathBuf) -> Result<Self> {
        let jetstream = &jetstream::new(connection.client.clone());
        let find_parcels = || async {
            let found = jetstream.get_stream(format!("OBJ_{PARCELS}")).await;
            found.context("no agent has started with this NATS yet")
        };
        let parcel_room = loop {
            if let Ok(stream) = connection.retry(find_parcels).await {
                break stream.cached_info().config.max_bytes as u64;
            }
        };
        let bucket = |name| connection.retry(move || jetstream.get_key_value(name).err_into());
        let shelf = |name| {
            connection.retry(move || jetstream.get_object_store(name).map_ok(Shelf).err_into())
        };
        Ok(Self {
            orders: jetstream.get_stream_no_info(ORDERS).await?,
            events: jetstream.get_stream_no_info(EVENTS).await?,
            presence: bucket(PRESENCE).await?,
            claims: bucket(CLAIMS).await?,
            files: shelf(FILES).await?,
            parcels: shelf(PARCELS).await?,
            largest_parcel: Size(parcel_room / 2),
            jetstream: jetstream.clone(),
            connection,
            scratch,
        })
    }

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
