//! Puts a single run's dashboard behind a port.

use std::net::SocketAddr;
use std::sync::Arc;

use offhost_api::Pass;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{SingleRun, routes};
use crate::access::new_secret;
use crate::listener::Listener;

impl SingleRun {
    /// Serves its dashboard until the process ends. Returns the link that signs a browser in.
    pub fn show(
        self: &Arc<Self>,
        address: SocketAddr,
        allows_plain_http: bool,
    ) -> anyhow::Result<String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(Listener::bind(address, None, allows_plain_http))?;
        let pass = format!("{}{}", Pass::PREFIX, new_secret()?);
        let link = format!("{}/#pass={pass}&run={}", listener.url()?, Self::ID);
        let router = routes::router(Arc::clone(self), &pass);
        let serve = move || {
            runtime.block_on(listener.accept(
                router,
                &TaskTracker::new(),
                &CancellationToken::new(),
            ))
        };
        std::thread::Builder::new().name("dashboard".into()).spawn(serve)?;
        Ok(link)
    }
}
