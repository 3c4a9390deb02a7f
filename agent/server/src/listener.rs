//! Connections, with or without TLS.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::connections::Connection;
use crate::{Agent, PLAIN_HTTP_FLAG, Settings, api};

/// What a connection may buffer in each direction, and so the largest head of a request.
const BUFFER_BYTES: usize = 32 << 10;
/// For a handshake, for a request's head, between requests, and for a reader that takes nothing.
const MAX_SILENCE: Duration = Duration::from_secs(30);
/// Once the runs have ended, their callers get this long to collect the results.
const LAST_RESPONSES: Duration = Duration::from_secs(5);
const STRAGGLERS: Duration = Duration::from_millis(250);

/// An agent that has opened its state and its port.
pub struct Server {
    pub(crate) agent: Arc<Agent>,
    listener: Listener,
}

impl Server {
    /// Starts the agent. Queued runs go on, and services restart.
    pub async fn start(settings: Settings) -> anyhow::Result<Self> {
        // Each run needs about a dozen files, and the usual soft limit is 1024.
        let most = rustix::process::getrlimit(Resource::Nofile).maximum;
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
        let tls = settings
            .tls
            .as_ref()
            .map(|(certificate, key)| acceptor(certificate, key))
            .transpose()?;
        ensure!(
            tls.is_some()
                || settings.listen.ip().to_canonical().is_loopback()
                || settings.allows_plain_http,
            "tokens would reach {} unprotected; use TLS, or give {PLAIN_HTTP_FLAG} if a proxy or a \
             tunnel protects that address",
            settings.listen
        );
        let socket = TcpListener::bind(settings.listen)
            .await
            .with_context(|| format!("cannot listen on {}", settings.listen))?;
        Ok(Self { agent: Agent::start(settings)?, listener: Listener { socket, tls } })
    }

    /// Where it is reached.
    pub fn url(&self) -> std::io::Result<String> {
        let scheme = if self.listener.tls.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}", self.listener.socket.local_addr()?))
    }

    /// A link that signs a browser in, to watch and cancel all runs.
    pub fn dashboard_link(&self) -> anyhow::Result<String> {
        let admin = self.agent.authenticate(&self.agent.settings.token)?;
        Ok(format!("{}/#pass={}", self.url()?, self.agent.issue_pass(&admin).secret))
    }

    /// Serves until `stop`, and then drains. `hurry` interrupts the runs that are still in progress.
    pub async fn serve(self, stop: impl Future<Output = ()>, hurry: impl Future<Output = ()>) {
        let (closing, connections) = (CancellationToken::new(), TaskTracker::new());
        let life = async {
            stop.await;
            tracing::info!("draining");
            let had_callers = !connections.is_empty();
            self.agent.drain(hurry).await;
            // A caller whose log has just ended goes on to ask how its run did.
            tokio::time::sleep(if had_callers { STRAGGLERS } else { Duration::ZERO }).await;
        };
        tokio::select! {
            () = self.listener.accept(&self.agent, &connections, &closing) => {}
            () = life => {}
        }
        closing.cancel();
        connections.close();
        let _ = tokio::time::timeout(LAST_RESPONSES, connections.wait()).await;
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
fn acceptor(certificate: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.with_context(|| format!("cannot read the certificate in {certificate:?}"))?;
    let key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read the private key in {key:?}"))?;
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    );
    let config = config
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key);
    Ok(Arc::new(config.with_context(|| format!("cannot use the certificate in {certificate:?}"))?)
        .into())
}

struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    async fn accept(&self, agent: &Arc<Agent>, tasks: &TaskTracker, closing: &CancellationToken) {
        let router = api::router(Arc::clone(agent));
        loop {
            let accepted = self.socket.accept().await;
            let (address, stream) = match accepted.and_then(|(it, _)| Ok((it.local_addr()?, it))) {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let _ = stream.set_nodelay(true);
            // Linux ends the connection once its peer has taken nothing for so long.
            let _ =
                rustix::net::sockopt::set_tcp_user_timeout(&stream, MAX_SILENCE.as_millis() as u32);
            let connection = Arc::new(agent.connections.open(address));
            let (tls, router, closing) = (self.tls.clone(), router.clone(), closing.clone());
            tasks.spawn(connection.evicted.clone().run_until_cancelled_owned(async move {
                let Some(tls) = tls else {
                    return converse(stream, connection, router, closing).await;
                };
                if let Ok(Ok(stream)) = tokio::time::timeout(MAX_SILENCE, tls.accept(stream)).await
                {
                    converse(stream, connection, router, closing).await;
                }
            }));
        }
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    connection: Arc<Connection>,
    router: Router,
    closing: CancellationToken,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(Arc::clone(&connection));
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(MAX_SILENCE).max_buf_size(BUFFER_BYTES);
    let mut conversation = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
    if closing.run_until_cancelled(conversation.as_mut()).await.is_none() {
        conversation.as_mut().graceful_shutdown();
        let _ = conversation.await;
    }
}
