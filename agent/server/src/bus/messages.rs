//! The messages, as JSON.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use offhost_api::worker::Question;
use offhost_api::{Counters, DeviceActivity, Digest, Report, Run, Status};
use serde::{Deserialize, Serialize};

use crate::admission::Capacity;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub mod subjects {
    use offhost_api::Name;

    pub const EVENTS: &str = "offhost.events";
    pub const WANTED: &str = "offhost.wanted";
    /// The key of the agent's seat.
    pub const AGENT: &str = "agent";

    pub fn orders(mailbox: &str) -> String {
        format!("offhost.orders.{mailbox}")
    }

    /// The key of a node's seat. A name may hold characters that mean something to NATS.
    pub fn seat(node: &Name) -> String {
        format!("node.{}", hex::encode(node.as_str()))
    }

    pub fn node_in_seat(key: &str) -> Option<Name> {
        String::from_utf8(hex::decode(key.strip_prefix("node.")?).ok()?).ok()?.parse().ok()
    }

    pub fn calls(node: &Name) -> String {
        format!("offhost.calls.{}", seat(node))
    }

    /// Where a node is told, in plain text, why it cannot join. Every version must understand this.
    pub fn refusals(node: &Name) -> String {
        format!("offhost.refusals.{}", seat(node))
    }
}

/// The part of a heartbeat that every version must understand.
#[derive(Deserialize)]
pub struct Introduction {
    pub version: String,
}

impl Introduction {
    /// Messages and reports change only with the first two numbers of the version.
    pub fn is_compatible(&self) -> bool {
        self.version.split('.').take(2).eq(VERSION.split('.').take(2))
    }
}

/// Names one assignment of a run to a node. A run is assigned again only if it is certain never to
/// begin there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Attempt(pub(super) String);

impl Attempt {
    /// It follows from the run's record, so the next agent knows it too.
    pub fn of(run: &Run) -> Self {
        let time = run.started_at.iter().flat_map(|time| time.matches(char::is_numeric));
        Self(format!("{}-{}", run.id, time.collect::<String>()))
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// All that the agent needs to know of a node.
#[derive(Serialize, Deserialize)]
pub struct Heartbeat {
    pub version: String,
    /// Where it takes orders. It has a new one after a restart, and after it was cut off.
    pub mailbox: String,
    pub capacity: Arc<Capacity>,
    /// For each device of the capacity.
    pub warm_processes: Vec<u64>,
    /// The `--node-timeout` that it goes by.
    pub timeout: Duration,
    pub is_leaving: bool,
    /// Each run whose end it has yet to report, with its memory on each device.
    pub runs: BTreeMap<Attempt, Vec<DeviceActivity>>,
}

/// What a node must do once.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// An archive of the run's inputs follows, without those that are uploads.
    Start(Box<Start>),
    /// For an instance that is waiting. The body follows.
    Request { arguments: Vec<String>, has_body: bool },
}

#[derive(Serialize, Deserialize)]
pub struct Start {
    pub run: Run,
    pub plan: Digest,
    /// The inputs that are uploads, by their paths in the run's folder.
    pub uploads: BTreeMap<String, Digest>,
}

/// What a node reports of a run, in order.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// Frames of its journal follow.
    Log { offset: u64 },
    /// An instance waits for a request.
    Waiting,
    /// The body of an instance's reply follows.
    Reply { status: u8, counters: Counters, length: u64 },
    /// An archive of its view, its trace and its outputs follows.
    End { report: Box<Report>, log_end: u64 },
}

/// What the agent asks of a node, and can do without or ask again.
#[derive(Serialize, Deserialize)]
pub enum Call {
    Stop(Attempt, Status, String),
    EndRequests(Attempt),
    /// The answer is a letter.
    Show(Attempt, Question),
    SetTimeout(Duration),
}

/// Asks the agent to put a piece of a run's file in the object store. The answer is empty, or says why
/// it cannot.
#[derive(Serialize, Deserialize)]
pub struct Wanted {
    pub attempt: Attempt,
    pub digest: Digest,
    pub piece: u64,
    /// Whether to replace a piece that is there already.
    pub is_damaged: bool,
}
