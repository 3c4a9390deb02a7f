//! Server-sent events.

use serde::Serialize;
use utoipa::ToSchema;

use crate::{Activity, LogEntry, Overview, Problem, Run, TablePage};

/// One event of a stream. On the wire, `event` and `data` are the fields of that name in the
/// `text/event-stream` format, and `data` is JSON.
///
/// Every event except `log` holds a complete state, and is sent whenever that changes. So a viewer
/// that reconnects needs nothing from its earlier connection.
#[derive(Debug, Serialize, ToSchema)]
#[serde(tag = "event", content = "data", rename_all = "snake_case")]
pub enum Event {
    /// The agent at a glance.
    Overview(Overview),
    /// The run's record.
    Run(Run),
    /// What the run has done so far.
    Activity(Activity),
    /// The selected page of its mappings.
    Mappings(TablePage),
    /// More of its log. The event's id is the entry's `next`.
    Log(LogEntry),
    /// The stream has failed, and ends.
    Error(Problem),
    /// The run has ended, and all of it has been sent. The data is null.
    End,
}

impl Event {
    /// Encodes it for a stream. Compact JSON has no line break, so the data takes one line.
    pub fn encode(&self) -> Vec<u8> {
        let (name, data) = match self {
            Self::Overview(data) => ("overview", serde_json::to_string(data)),
            Self::Run(data) => ("run", serde_json::to_string(data)),
            Self::Activity(data) => ("activity", serde_json::to_string(data)),
            Self::Mappings(data) => ("mappings", serde_json::to_string(data)),
            Self::Log(data) => ("log", serde_json::to_string(data)),
            Self::Error(data) => ("error", serde_json::to_string(data)),
            Self::End => ("end", serde_json::to_string(&())),
        };
        let data = data.expect("every map has text keys");
        match self {
            Self::Log(entry) => format!("event: {name}\nid: {}\ndata: {data}\n\n", entry.next),
            _ => format!("event: {name}\ndata: {data}\n\n"),
        }
        .into_bytes()
    }
}
