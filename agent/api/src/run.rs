//! Runs, and what goes into and comes out of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa::openapi::schema::AnyOfBuilder;
use utoipa::openapi::{Ref, RefOr, Schema};

use crate::{DeviceId, Digest, FilePath, Name, Outcome, Report, Status, now};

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
    #[schema(value_type = Vec<FilePath>)]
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
    /// One start of a service's guest, until it ends.
    Instance,
    /// One invocation of a service. Its standard output is the reply.
    Request,
}

impl fmt::Display for RunKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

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
    /// The node that it was given, in a pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Name>,
    /// The devices that it was given.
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
    /// Whether its agent died or its node was lost while it ran. `finished_at` is then when that was
    /// noticed, and how long the run took is not known.
    #[serde(default)]
    pub end_unknown: bool,
}

impl Run {
    /// A new run that waits for its turn.
    pub fn queued(id: RunId, kind: RunKind, deployment: Name, revision: u64, owner: Name) -> Self {
        Self {
            id,
            kind,
            deployment,
            revision,
            owner,
            arguments: Vec::new(),
            analyze: false,
            trace: false,
            status: Status::Queued,
            exit_code: None,
            notes: Vec::new(),
            node: None,
            devices: Vec::new(),
            instance: None,
            created_at: now(),
            started_at: None,
            finished_at: None,
            end_unknown: false,
        }
    }

    /// Marks it as running on these devices.
    pub fn begin(&mut self, node: Option<Name>, devices: &[DeviceId]) {
        self.status = Status::Running;
        self.node = node;
        self.devices = devices.to_vec();
        self.started_at = Some(now());
    }

    /// Marks it as ended, with the status and the notes of its report.
    pub fn end(&mut self, report: &Report) {
        const MAX_NOTES: usize = 60;
        const MAX_NOTE_CHARACTERS: usize = 1000;
        let notes = report.summary(crate::Detail::Brief).into_iter().take(MAX_NOTES);
        self.notes = notes.map(|note| format!("{note:.MAX_NOTE_CHARACTERS$}")).collect();
        self.status = report.status;
        self.exit_code = report.exit_code;
        self.finished_at = Some(now());
    }

    /// How it has turned out so far.
    pub fn outcome(&self) -> Outcome {
        match self.status {
            Status::Queued => Outcome::Queued,
            Status::Running => Outcome::Running,
            Status::Cancelled => Outcome::Cancelled,
            Status::Exited if self.exit_code == Some(0) => Outcome::Succeeded,
            _ => Outcome::Failed,
        }
    }

    /// A copy for a list of many, with only the start of its arguments and no notes.
    pub fn abridged(&self) -> Self {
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
            node: self.node.clone(),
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

/// A run, with its results if the request waited for them.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum RunOrFinished {
    /// With `wait=true`.
    Finished(Finished),
    /// Without it.
    Run(Run),
}

// A derived schema would say `oneOf`, which rejects a `Finished` because that is a valid `Run` too.
impl utoipa::PartialSchema for RunOrFinished {
    fn schema() -> RefOr<Schema> {
        let [finished, run] = [Finished::name(), Run::name()].map(Ref::from_schema_name);
        Schema::AnyOf(AnyOfBuilder::new().item(finished).item(run).build()).into()
    }
}

impl ToSchema for RunOrFinished {}

impl Finished {
    /// Combines a run with its standard output and standard error, and its stored report.
    pub fn new(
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

/// One of a run's two output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

impl Stream {
    /// Both, in the order of their numbers.
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];
}

/// A piece of a log.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LogEntry {
    /// Where it was written.
    pub stream: Stream,
    /// What to pass as `from` to go on after it.
    pub next: u64,
    /// What was written, if that is UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// What was written otherwise, in Base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

impl LogEntry {
    /// An entry that holds these bytes.
    pub fn new(stream: Stream, next: u64, bytes: Vec<u8>) -> Self {
        let (text, base64) = match String::from_utf8(bytes) {
            Ok(text) => (Some(text), None),
            Err(error) => (None, Some(BASE64_STANDARD.encode(error.as_bytes()))),
        };
        Self { stream, next, text, base64 }
    }

    /// What was written.
    pub fn into_bytes(self) -> Vec<u8> {
        let decode = || BASE64_STANDARD.decode(self.base64?).ok();
        self.text.map(String::into_bytes).or_else(decode).unwrap_or_default()
    }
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
