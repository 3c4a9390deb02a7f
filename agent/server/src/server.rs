//! An agent behind a port, from its start until it has drained.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::agent::Agent;
use crate::listener::Listener;
use crate::{Settings, machine, routes};

/// Once the runs have ended, their callers get this long to collect the results.
const LAST_RESPONSES: Duration = Duration::from_secs(5);
/// A caller whose log has just ended connects again within this time, to ask how its run did.
const RECONNECTION_TIME: Duration = Duration::from_millis(250);

/// An agent that has opened its state and its port.
pub struct Server {
    agent: Arc<Agent>,
    listener: Listener,
    settings: Arc<Settings>,
}

impl Server {
    /// Starts the agent. Queued runs go on, and services restart.
    pub async fn start(settings: Settings) -> anyhow::Result<Self> {
        machine::allow_many_files()?;
        let settings = Arc::new(settings);
        let listener =
            Listener::bind(settings.listen, settings.tls.as_ref(), settings.allows_plain_http)
                .await?;
        Ok(Self { agent: Arc::new(Agent::start(&settings).await?), listener, settings })
    }

    /// Where it is reached.
    pub fn url(&self) -> std::io::Result<String> {
        self.listener.url()
    }

    /// A link that signs a browser in, to watch and cancel all runs.
    pub fn dashboard_link(&self) -> anyhow::Result<String> {
        let admin = self.agent.tokens.authenticate(&self.settings.token)?;
        Ok(format!("{}/#pass={}", self.url()?, self.agent.tokens.issue_pass(&admin).secret))
    }

    /// Serves until `stop`, and then drains. `hurry` interrupts the runs that are still in progress.
    /// It fails if another agent takes its pool over.
    pub async fn serve(
        self,
        stop: impl Future<Output = ()>,
        hurry: impl Future<Output = ()>,
    ) -> anyhow::Result<()> {
        let (closing, connections) = (CancellationToken::new(), TaskTracker::new());
        let life = async {
            stop.await;
            tracing::info!("draining");
            let had_callers = !connections.is_empty();
            self.agent
                .drain(async { _ = tokio::time::timeout(self.settings.drain.0, hurry).await })
                .await;
            tokio::time::sleep(if had_callers { RECONNECTION_TIME } else { Duration::ZERO }).await;
        };
        tokio::select! {
            () = self.listener.accept(routes::router(Arc::clone(&self.agent)), &connections, &closing) => {}
            () = life => {}
            ousted = self.agent.keep_pool() => return Err(ousted),
        }
        if let Some(pool) = &self.agent.pool {
            pool.leave().await;
        }
        closing.cancel();
        connections.close();
        let _ = tokio::time::timeout(LAST_RESPONSES, connections.wait()).await;
        Ok(())
    }
}
