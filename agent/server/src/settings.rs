//! What the operator decides.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use offhost_api::{Folder, JailPolicy, Name, Size, Time};
use serde::{Deserialize, Serialize};

use crate::Result;

/// The flag that lets tokens travel over plain HTTP, for messages.
pub const PLAIN_HTTP_FLAG: &str = "--allow-plain-http";
/// The same for connections to NATS.
pub const PLAIN_NATS_FLAG: &str = "--allow-plain-nats";

/// How long a node may be silent, unless the operator says.
pub const DEFAULT_NODE_TIMEOUT: Time = Time(Duration::from_secs(30));
/// The timeouts that the operator may choose.
pub const NODE_TIMEOUTS: RangeInclusive<Duration> =
    Duration::from_secs(2)..=Duration::from_secs(600);

/// How an agent runs. Messages name each field as the flag of `offhost serve` that sets it.
pub struct Settings {
    /// Where it listens.
    pub listen: SocketAddr,
    /// Its certificate chain and private key in PEM files, for TLS.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Whether a proxy or a tunnel protects it, so that it may listen beyond loopback without TLS.
    pub allows_plain_http: bool,
    /// The folder of all that it stores.
    pub state: PathBuf,
    /// The admin token.
    pub token: String,
    /// What its own machine offers. With a pool, only the jail applies, to the compiler.
    pub machine: MachineSettings,
    /// The NATS of its pool, if it is to have one.
    pub nats: Option<NatsSettings>,
    /// How long a node may be silent before it counts as lost.
    pub node_timeout: Time,
    /// The runs that may wait.
    pub queue: usize,
    /// The highest `limits.timeout`.
    pub max_timeout: Time,
    /// The highest `limits.timeout` for an exclusive deployment, which keeps all others waiting.
    pub max_exclusive: Time,
    /// The highest `limits.log` and `limits.output`.
    pub max_output: Size,
    /// The largest upload.
    pub max_upload: Size,
    /// What each owner's uploads, revisions and unfinished runs' inputs may take on disk.
    pub max_stored: Size,
    /// The finished runs of each kind that are kept for each owner.
    pub keep_runs: u64,
    /// What those may take on disk.
    pub keep_bytes: Size,
    /// How long a finished run is kept.
    pub keep_for: Time,
    /// How long an upload is kept that no revision uses.
    pub keep_uploads: Time,
    /// How long runs may take to finish once the agent is told to stop.
    pub drain: Time,
}

/// How a node runs. Messages name each field as the flag of `offhost node` that sets it.
pub struct NodeSettings {
    /// What it is called in its pool.
    pub name: Name,
    /// The folder of its cache and of its runs' files.
    pub state: PathBuf,
    /// What it offers.
    pub machine: MachineSettings,
    /// The NATS of its pool.
    pub nats: NatsSettings,
    /// The disk space for modules and files. Those that runs are using stay even past it.
    pub cache: Size,
    /// How long runs may take to finish once it is told to stop.
    pub drain: Time,
}

/// What a machine offers to runs.
#[derive(Debug)]
pub struct MachineSettings {
    /// The folders under which deployments may be granted one.
    pub roots: Vec<Root>,
    /// Whether devices may start without a whole jail.
    pub jail: JailPolicy,
    /// The memory that all runs may reserve, for guests and on the CPU device.
    pub memory: Size,
    /// The runs that may be in progress at once.
    pub max_runs: u64,
    /// The processes to keep ready for each device, and for each job that was used lately.
    pub warm: usize,
}

/// How to reach NATS.
pub struct NatsSettings {
    /// Its servers, separated by commas. A URL may hold a user and a password, or a token.
    pub urls: String,
    /// A file with a user's JWT and key.
    pub credentials: Option<PathBuf>,
    /// The PEM certificates that vouch for the servers, instead of the system's.
    pub authority: Option<PathBuf>,
    /// The client's own certificate chain and private key, in PEM files.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// Whether the network is safe, so that it may connect beyond loopback without TLS.
    pub allows_plain: bool,
}

/// A folder under which deployments may be granted one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    /// Where it is.
    pub path: PathBuf,
    /// Whether grants there must be read-only.
    pub read_only: bool,
}

impl Root {
    /// The position of the innermost root around a folder, if that allows the grant.
    pub(crate) fn allowing(roots: &[Self], folder: &Folder) -> Result<usize> {
        let host = &folder.host;
        let around = roots.iter().enumerate().filter(|(_, root)| host.starts_with(&root.path));
        let (position, Self { path, read_only }) =
            around.max_by_key(|(_, root)| root.path.components().count()).ok_or_else(|| {
                problem!(Unusable, "{host:?} is under no folder that the agent's --allow-dir names")
            })?;
        require!(folder.read_only || !read_only, Unusable, "{path:?} may only be read; add `:ro`");
        Ok(position)
    }
}
