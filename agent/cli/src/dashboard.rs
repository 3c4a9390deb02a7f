//! The dashboard of `offhost run --dashboard`: an agent that shows this one run.

use std::fs::{DirBuilder, Permissions};
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::sync::Arc;

use anyhow::{Context, Result};
use offhost_device::JailPolicy;
use offhost_sandbox::{Log, Observer, Report, RunSpec, Stop, Stream};
use offhost_server::{Hosted, Server, Settings};

use crate::console::{self, Console};
use crate::{Network, grants, places};

pub struct Dashboard {
    run: Hosted,
    runtime: tokio::runtime::Runtime,
    _state: tempfile::TempDir,
}

impl Dashboard {
    /// Starts it, and prints its link.
    pub fn start(
        listen: SocketAddr,
        network: &Network,
        jail: JailPolicy,
        wasm: &[u8],
        spec: &RunSpec,
        observer: Arc<Observer>,
        stop: Stop,
    ) -> Result<Self> {
        let state = make_state_folder(spec)?;
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let server = runtime.block_on(Server::start(Settings::for_hosting(
            listen,
            network.allow_plain_http,
            state.path().into(),
            jail,
        )?))?;
        let run = server.host(wasm, spec, observer, stop)?;
        console::say(format_args!("dashboard at {}&run={}", server.dashboard_link()?, run.id()));
        runtime.spawn(server.serve(std::future::pending(), std::future::pending()));
        Ok(Self { run, runtime, _state: state })
    }

    /// The console, and the dashboard's log too.
    pub fn log(&self) -> Arc<dyn Log> {
        Arc::new(Both(self.run.log()))
    }

    pub fn finish(&self, report: Report) {
        self.run.finish(report);
    }

    pub fn close(self) {
        self.runtime.shutdown_background();
    }
}

/// offhost trusts what it finds there, so the folder must lie where the guest cannot reach it.
fn make_state_folder(spec: &RunSpec) -> Result<tempfile::TempDir> {
    let mut parent = std::env::temp_dir();
    if spec.folders.iter().any(|folder| grants::lies_within(&parent, &folder.host)) {
        parent = places::in_state("dashboards", "a TMPDIR that no --dir holds")?;
    }
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&parent);
    made.and_then(|()| {
        tempfile::Builder::new()
            .prefix("offhost-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&parent)
    })
    .with_context(|| format!("cannot make the dashboard's folder in {parent:?}"))
}

struct Both(Arc<dyn Log>);

impl Log for Both {
    fn write(&self, stream: Stream, bytes: &[u8], stop: &Stop) -> io::Result<()> {
        // Trouble with the copy is no reason to end the run.
        let _ = self.0.write(stream, bytes, &Stop::default());
        Console.write(stream, bytes, stop)
    }

    fn is_terminal(&self, stream: Stream) -> bool {
        Console.is_terminal(stream)
    }
}
