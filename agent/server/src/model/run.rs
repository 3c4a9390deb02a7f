//! Runs, and what goes into and comes out of them.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use offhost_device::DeviceId;
use offhost_sandbox::{Report, RunStatus, Stream};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Digest, FilePath, Name};

/// A run's number. Later runs have higher ones.
pub type RunId = u64;

/// What a caller brings to a run.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Invocation {
    /// A job's further arguments, or those of a request.
    pub arguments: Vec<String>,
    /// A job's standard input, or the body of a request.
    pub stdin: Option<Content>,
    /// Files that a job can read under `/in`.
    pub inputs: BTreeMap<FilePath, Content>,
    /// Folders that are to be under `/in` although they hold no file.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub empty_folders: BTreeSet<FilePath>,
    /// Whether to hash what a job copies, for more findings.
    pub analyze: bool,
    /// Whether to keep a job's trace.
    pub trace: bool,
}

/// Some bytes.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// As UTF-8.
    Text(String),
    /// In Base64, with padding.
    Base64(String),
    /// As an uploaded file.
    Digest(Digest),
}

impl Content {
    /// The bytes themselves, as text where they are text.
    pub fn inline(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes)
            .map_or_else(|error| Self::Base64(BASE64_STANDARD.encode(error.as_bytes())), Self::Text)
    }

    /// The bytes, unless they are given by digest or are not valid Base64.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        match self {
            Self::Text(text) => Some(text.clone().into_bytes()),
            Self::Base64(text) => BASE64_STANDARD.decode(text).ok(),
            Self::Digest(_) => None,
        }
    }
}

/// What a run is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    /// One invocation of a job.
    Job,
    /// One life of a service's guest.
    Instance,
    /// One invocation of a service. Its standard output is the reply.
    Request,
}

/// Where a run stands. All but the first two are final.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It waits for its turn.
    Queued,
    /// It has begun.
    Running,
    /// The guest exited or replied, with any status.
    Exited,
    /// The guest trapped.
    Trapped,
    /// Its deadline passed.
    TimedOut,
    /// It was told to stop.
    Cancelled,
    /// The agent stopped while it ran.
    Interrupted,
    /// offhost could not start it, or ended it at a limit on its output.
    Failed,
}

impl Status {
    /// Whether the run is over.
    pub fn is_final(self) -> bool {
        self > Self::Running
    }
}

impl From<RunStatus> for Status {
    fn from(status: RunStatus) -> Self {
        match status {
            RunStatus::Exited => Self::Exited,
            RunStatus::Trapped => Self::Trapped,
            RunStatus::TimedOut => Self::TimedOut,
            RunStatus::Cancelled => Self::Cancelled,
            RunStatus::Interrupted => Self::Interrupted,
            RunStatus::Failed => Self::Failed,
        }
    }
}

macro_rules! shown_as_in_json {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

shown_as_in_json!(Status, RunKind, super::Kind, super::Role);

/// A run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    /// Its number.
    #[schema(value_type = u64)]
    pub id: RunId,
    /// What it is.
    pub kind: RunKind,
    /// Its deployment's full name.
    pub deployment: Name,
    /// The revision that it runs.
    pub revision: u64,
    /// The name of the token that asked for it.
    pub owner: Name,
    /// The arguments of its invocation.
    pub arguments: Vec<String>,
    /// Whether what it copies is hashed, for more findings.
    #[serde(default)]
    pub analyze: bool,
    /// Whether it has a trace.
    #[serde(default)]
    pub trace: bool,
    /// Where it stands.
    pub status: Status,
    /// The guest's exit status, if it exited.
    pub exit_code: Option<u8>,
    /// What its user should be told: why it ended, device faults, warnings and findings.
    pub notes: Vec<String>,
    /// The devices that it was given.
    #[schema(value_type = Vec<String>)]
    pub devices: Vec<DeviceId>,
    /// The instance that took it, if it is a request.
    #[schema(value_type = Option<u64>)]
    pub instance: Option<RunId>,
    /// When it was accepted.
    pub created_at: String,
    /// When it left the queue.
    pub started_at: Option<String>,
    /// When it ended.
    pub finished_at: Option<String>,
}

impl Run {
    /// A copy for a list of many, with only the start of its arguments and no notes.
    pub(crate) fn abridged(&self) -> Self {
        const ARGUMENT_CHARACTERS: usize = 200;
        let mut room = ARGUMENT_CHARACTERS;
        let arguments = self.arguments.iter().map_while(|argument| {
            let start: String = argument.chars().take(room).collect();
            let had_room = room > 0;
            room = room.saturating_sub(start.chars().count() + 1);
            had_room.then_some(start)
        });
        Self {
            arguments: arguments.collect(),
            notes: Vec::new(),
            deployment: self.deployment.clone(),
            owner: self.owner.clone(),
            devices: self.devices.clone(),
            created_at: self.created_at.clone(),
            started_at: self.started_at.clone(),
            finished_at: self.finished_at.clone(),
            ..*self
        }
    }
}

/// A run that was waited for, with its results.
#[derive(Debug, Serialize, ToSchema)]
pub struct Finished {
    /// The run.
    #[serde(flatten)]
    pub run: Run,
    /// What it printed, as text.
    pub stdout: String,
    /// The exact bytes in Base64, where they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout_base64: Option<String>,
    /// The same for standard error.
    pub stderr: String,
    /// Its exact bytes in Base64, where they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr_base64: Option<String>,
    /// Whether the log holds more than the mebibyte that is given here.
    pub truncated: bool,
    /// Its report.
    #[schema(value_type = Option<Report>)]
    pub report: Option<Box<RawValue>>,
}

impl Finished {
    pub(crate) fn new(
        run: Run,
        streams: [Vec<u8>; 2],
        truncated: bool,
        report: Option<Box<RawValue>>,
    ) -> Self {
        let [(stdout, stdout_base64), (stderr, stderr_base64)] = streams.map(|bytes| {
            let exact = str::from_utf8(&bytes).is_err().then(|| BASE64_STANDARD.encode(&bytes));
            (String::from_utf8_lossy(&bytes).into_owned(), exact)
        });
        Self { run, stdout, stdout_base64, stderr, stderr_base64, truncated, report }
    }
}

/// One of a run's standard streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogStream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

impl From<Stream> for LogStream {
    fn from(stream: Stream) -> Self {
        if stream == Stream::Out { Self::Stdout } else { Self::Stderr }
    }
}

/// A piece of a log.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LogEntry {
    /// Where it was written.
    pub stream: LogStream,
    /// What to pass as `from` to go on after it.
    pub next: u64,
    /// What was written.
    #[serde(flatten)]
    pub content: Content,
}

/// A file that a job left in `/out`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct OutputFile {
    /// Its path there.
    pub path: FilePath,
    /// Its length.
    pub bytes: u64,
    /// Whether it is an empty folder. Those are listed only on request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_folder: bool,
}
