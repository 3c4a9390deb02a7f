//! `offhost serve`.

use std::fs::{DirBuilder, File};
use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use offhost_api::{Size, Time};
use offhost_server::{DEFAULT_NODE_TIMEOUT, NODE_TIMEOUTS, Server, Settings};

use crate::daemon::{self, Machine, Nats};
use crate::flags::Network;
use crate::grants::Guarded;
use crate::places::{self, TokenSource};
use crate::{console, values};

#[derive(Args)]
pub struct Serve {
    /// The address and port to listen on
    #[arg(long, value_name = "ADDR", default_value = places::DEFAULT_ADDRESS, value_parser = values::address)]
    listen: SocketAddr,
    /// Where to keep deployments, runs and files [default: ~/.local/state/offhost/agent]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    #[command(flatten)]
    token: TokenSource,
    /// Serve HTTPS, with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    network: Network,
    /// How long runs may go on after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "30s")]
    drain: Time,

    #[command(flatten)]
    machine: Machine,
    /// Runs that may wait
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = value_parser!(u16).range(1..), help_heading = "Limits")]
    queue: u16,
    /// The highest `limits.timeout`
    #[arg(long, value_name = "TIME", default_value = "24h", help_heading = "Limits")]
    max_timeout: Time,
    /// The highest `limits.timeout` for an exclusive deployment
    #[arg(long, value_name = "TIME", default_value = "15m", help_heading = "Limits")]
    max_exclusive: Time,
    /// The highest `limits.log` and `limits.output`
    #[arg(long, value_name = "SIZE", default_value = "4GiB", help_heading = "Limits")]
    max_output: Size,
    /// The largest upload
    #[arg(long, value_name = "SIZE", default_value = "32GiB", help_heading = "Limits")]
    max_upload: Size,
    /// What each token's uploads, revisions and waiting inputs may take on disk
    #[arg(long, value_name = "SIZE", default_value = "128GiB", help_heading = "Limits")]
    max_stored: Size,

    /// The finished jobs to keep for each token, and as many requests and instances
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u32).range(1..), help_heading = "Retention")]
    keep_runs: u32,
    /// The disk space for a token's finished jobs, and as much for its requests and its instances
    #[arg(long, value_name = "SIZE", default_value = "16GiB", help_heading = "Retention")]
    keep_bytes: Size,
    /// How long to keep a finished run
    #[arg(long, value_name = "TIME", default_value = "30d", help_heading = "Retention")]
    keep_for: Time,
    /// How long to keep an upload that no revision uses
    #[arg(long, value_name = "TIME", default_value = "24h", help_heading = "Retention")]
    keep_uploads: Time,

    #[command(flatten)]
    nats: Nats,
    /// How long a node may be silent before its runs are interrupted
    #[arg(long, value_name = "TIME", default_value_t = DEFAULT_NODE_TIMEOUT, value_parser = node_timeout, requires = "nats", help_heading = "Pool")]
    node_timeout: Time,
}

fn node_timeout(text: &str) -> Result<Time, String> {
    let (time, [least, most]) =
        (text.parse()?, [*NODE_TIMEOUTS.start(), *NODE_TIMEOUTS.end()].map(Time));
    (least..=most)
        .contains(&time)
        .then_some(time)
        .ok_or_else(|| format!("it may be from {least} to {most}"))
}

impl Serve {
    pub fn execute(self) -> Result<()> {
        let settings = self.settings()?;
        daemon::run(settings.machine.max_runs, async |signals| {
            let server = tokio::select! {
                biased;
                started = Server::start(settings) => started?,
                // It may be waiting for NATS.
                () = signals.notified() => return Ok(()),
            };
            tracing::info!(url = %server.url()?, "listening");
            // The link signs anyone in, so it must not end up in a file or in systemd's journal.
            console::print(&match io::stdout().is_terminal() {
                true => format!("dashboard at {}\n", server.dashboard_link()?),
                false => format!(
                    "dashboard at {}/ (`offhost dashboard` prints a link that signs in)\n",
                    server.url()?
                ),
            })?;
            server.serve(signals.notified(), async { signals.notified().await }).await
        })
    }

    fn settings(self) -> Result<Settings> {
        let guarded = Guarded::usual()
            .with_secret(self.token.token_file.clone(), "the admin's token")
            .with_secret(self.tls_key.clone(), "the TLS key");
        let machine = self.machine.settings(&self.nats.guard(guarded))?;
        let nats = self.nats.settings();
        if nats.is_some() && !machine.roots.is_empty() {
            tracing::warn!("with --nats, it is each node's --allow-dir that counts");
        }
        Ok(Settings {
            listen: self.listen,
            tls: self.tls_certificate.zip(self.tls_key),
            allows_plain_http: self.network.allow_plain_http,
            state: self.state.map_or_else(|| places::in_state("agent", "--state"), Ok)?,
            token: admin_token(&self.token)?,
            machine,
            nats,
            node_timeout: self.node_timeout,
            queue: self.queue.into(),
            max_timeout: self.max_timeout,
            max_exclusive: self.max_exclusive,
            max_output: self.max_output,
            max_upload: self.max_upload,
            max_stored: self.max_stored,
            keep_runs: self.keep_runs.into(),
            keep_bytes: self.keep_bytes,
            keep_for: self.keep_for,
            keep_uploads: self.keep_uploads,
            drain: self.drain,
        })
    }
}

fn admin_token(source: &TokenSource) -> Result<String> {
    if let Some(token) = TokenSource::in_environment() {
        return Ok(token);
    }
    let path = std::path::absolute(source.path()?)?;
    if !path.exists() {
        make_token(&path).with_context(|| format!("cannot make a token in {path:?}"))?;
        tracing::info!(?path, "made the admin token");
    }
    ensure!(
        path.metadata()?.mode() & 0o007 == 0,
        "every user may open the token in {path:?}; use `chmod o=` on it"
    );
    source.read_file()
}

fn make_token(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", offhost_server::new_secret()?)?;
    file.as_file().sync_all()?;
    // Another agent may have been quicker.
    file.persist_noclobber(path)
        .map(drop)
        .or_else(|refusal| path.exists().then_some(()).ok_or(refusal.error))?;
    // Its folders may be as new as the file, and one of those above may be closed to this user.
    folder.ancestors().for_each(|folder| _ = File::open(folder).and_then(|it| it.sync_all()));
    Ok(())
}
