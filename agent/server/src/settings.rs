//! What the operator decides.

use std::net::SocketAddr;
use std::path::PathBuf;

use offhost_api::JailPolicy;

use offhost_api::{Size, Time};

/// The flag that lets tokens travel over plain HTTP, for messages.
pub const PLAIN_HTTP_FLAG: &str = "--allow-plain-http";

/// How an agent runs. Messages name each field as the flag of `offhost serve` that sets it.
#[derive(Debug)]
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
    /// The folders under which deployments may be granted one.
    pub roots: Vec<Root>,
    /// Whether devices may start without a whole jail.
    pub jail: JailPolicy,
    /// The memory that all runs may reserve, for guests and on the CPU device.
    pub memory: Size,
    /// The runs that may be in progress at once.
    pub max_runs: u64,
    /// The runs that may wait.
    pub queue: usize,
    /// The processes to keep ready for each device, and for each job that was used lately.
    pub warm: usize,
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

/// A folder under which deployments may be granted one.
#[derive(Clone, Debug)]
pub struct Root {
    /// Where it is.
    pub path: PathBuf,
    /// Whether grants there must be read-only.
    pub read_only: bool,
}
