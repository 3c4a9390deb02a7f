//! The connection to NATS, and patience with its failures.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use offhost_api::Name;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use tokio::sync::watch;

use super::messages::{Call, subjects};
use crate::NatsSettings;
use crate::settings::{NODE_TIMEOUTS, PLAIN_NATS_FLAG};

const RETRY_AFTER: Duration = Duration::from_millis(100);
const CONNECT_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// A link that has gone dead is dropped after three of these.
const PING_EVERY: Duration = Duration::from_secs(2);
const LONGEST_BEAT: Duration = Duration::from_secs(1);

pub struct Connection {
    pub client: Client,
    /// Counts each loss and each return of the connection, so it is even while there is one.
    changes: watch::Receiver<u64>,
    node_timeout: Mutex<Duration>,
}

impl Connection {
    /// While no server answers, it tries again for as long as its `patience` lasts.
    pub async fn open(
        settings: &NatsSettings,
        name: &str,
        node_timeout: Duration,
        patience: Duration,
    ) -> Result<Self> {
        let servers = settings.urls.split(',').map(|url| url.trim().parse());
        // The URL may hold a password, so no message repeats it.
        let servers: Vec<ServerAddr> = servers.collect::<Result<_, _>>().map_err(|_| {
            anyhow!("--nats takes URLs such as nats://localhost:4222 or tls://HOST")
        })?;
        let places: Vec<_> =
            servers.iter().map(|it| format!("{}:{}", it.host(), it.port())).collect();
        let ((counter, changes), start) = (watch::channel(0), Instant::now());
        loop {
            let counter = counter.clone();
            let options =
                options(settings, &servers).await?.name(name).event_callback(move |event| {
                    note(&counter, event);
                    async {}
                });
            let error = match options.connect(&servers[..]).await {
                Ok(client) => {
                    ensure!(
                        client.server_info().jetstream,
                        "this NATS has no JetStream; start it with -js"
                    );
                    return Ok(Self { client, changes, node_timeout: node_timeout.into() });
                }
                Err(error) => error,
            };
            let failure = format!("cannot connect to NATS at {}: {error}", places.join(", "));
            use ConnectErrorKind::{Dns, Io, TimedOut};
            if !matches!(error.kind(), Dns | Io | TimedOut)
                || is_from_tls(&error)
                || start.elapsed() > patience
            {
                bail!(failure);
            }
            tracing::warn!("{failure}");
            tokio::time::sleep(CONNECT_AGAIN_AFTER).await;
        }
    }

    /// How long a node may be silent before it counts as lost.
    pub fn node_timeout(&self) -> Duration {
        *self.node_timeout.lock()
    }

    pub fn set_node_timeout(&self, timeout: Duration) {
        *self.node_timeout.lock() = timeout.clamp(*NODE_TIMEOUTS.start(), *NODE_TIMEOUTS.end());
    }

    /// The time between two heartbeats.
    pub fn beat(&self) -> Duration {
        (self.node_timeout() / 10).min(LONGEST_BEAT)
    }

    /// A node that has not been heard for so long gets no more runs.
    pub fn silence(&self) -> Duration {
        3 * self.beat()
    }

    /// It stays the same for as long as the connection does.
    pub fn epoch(&self) -> u64 {
        *self.changes.borrow()
    }

    pub fn is_up(&self) -> bool {
        self.epoch().is_multiple_of(2)
    }

    /// Waits for a connection, and then for `work`, which fails as soon as that connection is lost.
    pub async fn while_up<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut changes = self.changes.clone();
        changes.wait_for(|count| count.is_multiple_of(2)).await.context("NATS is closed")?;
        tokio::select! {
            result = work => result,
            _ = changes.changed() => bail!("the connection to NATS was lost"),
        }
    }

    /// Tries until it succeeds. It gives up only once it has failed for the node timeout on one
    /// unbroken connection, since an outage is then not the cause.
    pub async fn retry<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (mut failing, mut has_warned) = (None::<(u64, Instant)>, false);
        loop {
            let error = match self.while_up(attempt()).await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            failing.take_if(|(epoch, _)| *epoch != self.epoch());
            let failed_for = failing.get_or_insert((self.epoch(), Instant::now())).1.elapsed();
            if failed_for > self.node_timeout() {
                return Err(error);
            }
            if failed_for > self.beat() && !std::mem::replace(&mut has_warned, true) {
                tracing::warn!("{error}; trying again");
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    /// Sends a call to a node. It may be lost, and this does not wait.
    pub fn call(&self, node: &Name, call: &Call) {
        self.tell(subjects::calls(node), to_json(call));
    }

    /// The same for any bytes and subject.
    pub fn tell(&self, subject: String, bytes: Vec<u8>) {
        if self.is_up() {
            let client = self.client.clone();
            tokio::spawn(async move { client.publish(subject, bytes.into()).await });
        }
    }
}

pub fn to_json(message: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(message).expect("its keys and paths are text")
}

fn note(changes: &watch::Sender<u64>, event: Event) {
    let is_up = match event {
        Event::Connected => true,
        Event::Disconnected => false,
        Event::ServerError(error) => return tracing::warn!("NATS says: {error}"),
        _ => return,
    };
    if changes.borrow().is_multiple_of(2) != is_up {
        changes.send_modify(|count| *count += 1);
        tracing::warn!("the connection to NATS is {}", if is_up { "back" } else { "lost" });
    }
}

/// A certificate that is refused comes as an error of I/O, and waiting would not help.
fn is_from_tls(error: &dyn std::error::Error) -> bool {
    let source = error.source().and_then(|source| source.downcast_ref::<std::io::Error>());
    source.and_then(|source| source.get_ref()).is_some_and(|inner| inner.is::<rustls::Error>())
}

fn is_loopback(server: &ServerAddr) -> bool {
    server.host() == "localhost" || server.host().parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

async fn options(settings: &NatsSettings, servers: &[ServerAddr]) -> Result<ConnectOptions> {
    let NatsSettings { credentials, authority, identity, allows_plain, .. } = settings;
    let has_tls =
        authority.is_some() || identity.is_some() || servers.iter().any(ServerAddr::tls_required);
    let mut options = ConnectOptions::new()
        .require_tls(has_tls)
        .ping_interval(PING_EVERY)
        .reconnect_delay_callback(|tries| {
            (RETRY_AFTER * tries.min(10) as u32).saturating_sub(RETRY_AFTER)
        });
    if !has_tls && !allows_plain {
        for server in servers {
            ensure!(
                is_loopback(server),
                "modules, inputs and results would travel to {} unprotected; use a tls:// URL, or \
                 give {PLAIN_NATS_FLAG} if the network is safe",
                server.host()
            );
        }
        // A cluster may name servers elsewhere.
        options = options.ignore_discovered_servers();
    }

    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    options = match servers.iter().find_map(|it| Some((it.username()?, it.password()))) {
        Some((user, Some(password))) => options.user_and_password(decode(user), decode(password)),
        Some((token, None)) => options.token(decode(token)),
        None => options,
    };
    for path in authority.iter().chain(identity.iter().flat_map(|(chain, key)| [chain, key])) {
        std::fs::File::open(path).with_context(|| format!("cannot read {path:?}"))?;
    }
    if let Some(path) = authority {
        options = options.add_root_certificates(path.clone());
    }
    if let Some((chain, key)) = identity {
        options = options.add_client_certificate(chain.clone(), key.clone());
    }
    let Some(path) = credentials else { return Ok(options) };
    options
        .credentials_file(path)
        .await
        .with_context(|| format!("cannot use the credentials in {path:?}"))
}
