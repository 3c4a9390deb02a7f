//! What the API takes and gives. Each type checks itself as it is read.

mod access;
mod deployment;
mod overview;
mod problem;
mod quantity;
mod run;
mod text;

pub use access::{NewToken, Pass, Proof, Role, Token};
pub use deployment::{
    Definition, Deployed, Deployment, DeviceChoice, Kind, Limits, Revision, Rollback,
};
pub use overview::{DeviceState, Overview, RunningRun};
pub use problem::{Code, Problem, Refusal};
pub use quantity::{Size, Time};
pub use run::{
    Content, Finished, Invocation, LogEntry, LogStream, OutputFile, Run, RunId, RunKind, Status,
};
use serde::{Deserialize, Serialize};
pub use text::{Digest, FilePath, FolderGrant, Name};
use utoipa::ToSchema;

/// A part of a list.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    /// Its items.
    pub items: Vec<T>,
    /// What to pass as `after` for the next part; null at the end. A part may be shorter than was
    /// asked for, or even empty, and still have a next.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// The first `limit` of `items`, of which there is one more unless the list ends.
    pub(crate) fn new(mut items: Vec<T>, limit: usize, key: impl Fn(&T) -> String) -> Self {
        let has_more = items.len() > limit;
        items.truncate(limit);
        Self { next: items.last().filter(|_| has_more).map(key), items }
    }
}

/// A moment in RFC 3339 form and UTC, so that the order of the texts is that of time.
pub(crate) fn timestamp(moment: std::time::SystemTime) -> String {
    humantime::format_rfc3339_millis(moment).to_string()
}

pub(crate) fn now() -> String {
    timestamp(std::time::SystemTime::now())
}
