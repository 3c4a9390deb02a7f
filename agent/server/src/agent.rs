//! The agent's state, from its start to its end.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use offhost_device::Description;
use offhost_sandbox::{Compiler, RunStatus};
use parking_lot::Mutex;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::Tokens;
use crate::admission::{Admission, Capacity};
use crate::blobs::Claims;
use crate::connections::Connections;
use crate::deployments::Deployments;
use crate::folders::Roots;
use crate::layout::Layout;
use crate::metrics::Metrics;
use crate::model::DeviceState;
use crate::runs::Runs;
use crate::services::Services;
use crate::store::Store;
use crate::warm::{Devices, Pool};
use crate::{Result, Settings, disk};

/// How long runs get to end once they are interrupted.
const LAST_CALL: Duration = Duration::from_secs(5);

pub struct Agent {
    pub settings: Settings,
    pub tokens: Tokens,
    pub connections: Connections,
    pub store: Store,
    pub layout: Layout,
    pub roots: Roots,
    pub compiler: Compiler,
    pub devices: Devices,
    pub admission: Arc<Admission>,
    pub claims: Claims,
    pub deployments: Deployments,
    pub runs: Runs,
    pub services: Services,
    pub metrics: Metrics,
    /// Held while a run is accepted, so that none slips past a pause or a revocation.
    pub accepting: Mutex<()>,
    /// Read while files exist that the database does not name yet, so that none is swept away.
    pub sweeping: RwLock<()>,
    pub draining: CancellationToken,
    /// What the agent waits for before it ends.
    pub tasks: TaskTracker,
}

impl Agent {
    /// Opens the state, and takes up what the agent before left.
    pub fn start(settings: Settings) -> anyhow::Result<Arc<Self>> {
        let open = || {
            let layout = Layout::lock(&settings.state)?;
            // Upgrading the database needs room. Of all that is here, only the cache can be made again.
            if disk::is_nearly_full(&layout.root) {
                disk::remove(&layout.compiled());
            }
            let store = Store::open(&layout.database())?;
            layout.prepare()?;
            anyhow::Ok((layout, store))
        };
        let (layout, store) =
            open().with_context(|| format!("cannot use the state in {:?}", settings.state))?;
        let devices = Devices::find(settings.jail, settings.warm)?;
        let capacity = Capacity {
            runs: settings.max_runs,
            memory: settings.memory.0,
            devices: devices.iter().map(Pool::capacity).collect(),
        };
        let (last_run_id, has_booted) = store.last_run_id()?;
        let agent = Arc::new(Self {
            tokens: Tokens::load(&settings.token, &store)?,
            connections: Connections::default(),
            roots: Roots::open(&settings.roots, &layout.root)?,
            compiler: Compiler::new(Some(layout.compiled())),
            admission: Admission::new(capacity),
            claims: Claims::default(),
            deployments: Deployments::load(&store)?,
            runs: Runs::after(last_run_id),
            services: Services::default(),
            metrics: Metrics::default(),
            accepting: Mutex::default(),
            sweeping: RwLock::default(),
            draining: CancellationToken::new(),
            tasks: TaskTracker::new(),
            settings,
            store,
            layout,
            devices,
        });
        agent.recover(has_booted)?;
        tokio::spawn(Arc::clone(&agent).sweep_regularly());
        Ok(agent)
    }

    /// Takes no more work, and lets the runs in progress finish. Queued ones wait for the next agent.
    pub async fn drain(&self, hurry: impl Future<Output = ()>) {
        self.draining.cancel();
        self.tasks.close();
        tokio::select! {
            () = self.tasks.wait() => return,
            () = tokio::time::sleep(self.settings.drain.0) => {}
            () = hurry => {}
        }
        for run in self.runs.all() {
            run.stop.request(RunStatus::Interrupted, "interrupted, as the agent stopped");
        }
        let _ = tokio::time::timeout(LAST_CALL, self.tasks.wait()).await;
    }

    pub fn device_states(&self) -> Vec<DeviceState> {
        let load = self.admission.load();
        let states = self.devices.iter().zip(&load.devices).map(|(pool, own)| {
            let Description { id, name, architecture, memory_bytes, .. } = pool.description.clone();
            let (memory_bytes, reserved_bytes) = match id.family.is_on_host() {
                true => (self.settings.memory.0, load.memory),
                false => (memory_bytes, own.memory),
            };
            let (working_runs, warm_processes) = (own.working, pool.ready() as u64);
            DeviceState {
                id,
                name,
                architecture,
                memory_bytes,
                reserved_bytes,
                working_runs,
                warm_processes,
            }
        });
        states.collect()
    }

    pub fn check_open(&self) -> Result<()> {
        require!(!self.draining.is_cancelled(), Unavailable, "the agent is stopping");
        Ok(())
    }

    /// Does work that blocks on a thread of its own. It finishes even if no one waits any more.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let agent = Arc::clone(self);
        self.tasks.spawn_blocking(move || work(&agent)).await?
    }
}
