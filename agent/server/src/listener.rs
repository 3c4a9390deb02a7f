//! Connections, with or without TLS.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::PLAIN_HTTP_FLAG;
use crate::connections::{Connection, Connections};

/// What a connection may buffer in each direction, and so the largest head of a request.
const BUFFER_BYTES: usize = 32 << 10;
/// For a handshake, for a request's head, between requests, and for a reader that takes nothing.
const MAX_SILENCE: Duration = Duration::from_secs(30);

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

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    /// `tls` is a certificate chain and its key.
    pub async fn bind(
        address: SocketAddr,
        tls: Option<&(PathBuf, PathBuf)>,
        allows_plain_http: bool,
    ) -> anyhow::Result<Self> {
        let tls = tls.map(|(certificate, key)| acceptor(certificate, key)).transpose()?;
        ensure!(
            tls.is_some() || address.ip().to_canonical().is_loopback() || allows_plain_http,
            "tokens would reach {address} unprotected; use TLS, or give {PLAIN_HTTP_FLAG} if a proxy \
             or a tunnel protects that address"
        );
        let socket = TcpListener::bind(address).await;
        Ok(Self { socket: socket.with_context(|| format!("cannot listen on {address}"))?, tls })
    }

    pub fn url(&self) -> std::io::Result<String> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}", self.socket.local_addr()?))
    }

    /// Never returns. `closing` makes each connection end after its current response.
    pub async fn accept(&self, router: Router, tasks: &TaskTracker, closing: &CancellationToken) {
        let connections = Connections::default();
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
            let connection = Arc::new(connections.open(address));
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
