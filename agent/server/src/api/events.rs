//! The same as server-sent events.
//!
//! Each event but `log` holds a whole state, and is sent when that changes, so a viewer who connects
//! again needs nothing from before. States are taken only as fast as the viewer reads them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use offhost_sandbox::Selection;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::Shared;
use crate::access::Principal;
use crate::journal::{self, Piece};
use crate::model::{Content, LogEntry, RunId};
use crate::{Agent, Result};

const PERIOD: Duration = Duration::from_millis(250);
/// After a look that took long, a viewer waits this many times as long, and so costs the runs little.
const REST_FACTOR: u32 = 40;
const LONGEST_REST: Duration = Duration::from_secs(10);

#[derive(Deserialize, IntoParams)]
pub struct Parts {
    /// Whether to send `mappings` events, for the selection.
    #[serde(default)]
    mappings: bool,
    /// Whether to send `log` events. Each has an id, after which `Last-Event-ID` resumes.
    #[serde(default)]
    log: bool,
}

enum Subject {
    Overview,
    Run { id: RunId, selection: Option<Selection>, log_offset: Option<u64> },
}

struct Feed {
    agent: Arc<Agent>,
    who: Principal,
    subject: Subject,
    sent: HashMap<&'static str, String>,
    events: Vec<Event>,
    /// `None` once there is no more to tell.
    rest: Option<Duration>,
}

impl Feed {
    fn stream(agent: Arc<Agent>, who: Principal, subject: Subject) -> impl IntoResponse {
        // An agent that has drained must not wait for its viewers.
        let tasks = agent.tasks.clone();
        let gone = async move {
            tasks.wait().await;
            tokio::time::sleep(PERIOD).await;
        };
        let feed = Self {
            agent,
            who,
            subject,
            sent: HashMap::new(),
            events: Vec::new(),
            rest: Some(Duration::ZERO),
        };
        let events =
            stream::unfold(feed, Self::next).flat_map(stream::iter).map(Ok::<_, Infallible>);
        let events = events.take_until(gone);
        Sse::new(events).keep_alive(KeepAlive::default())
    }

    async fn next(mut self) -> Option<(Vec<Event>, Self)> {
        tokio::time::sleep(self.rest?).await;
        let start = Instant::now();
        self.rest = Some(PERIOD);
        if let Err(problem) = self.look().await {
            self.tell("error", &problem);
            self.rest = None;
        }
        self.rest = self.rest.map(|rest| {
            if rest.is_zero() {
                rest
            } else {
                (REST_FACTOR * start.elapsed()).clamp(rest, LONGEST_REST)
            }
        });
        Some((std::mem::take(&mut self.events), self))
    }

    async fn look(&mut self) -> Result<()> {
        let agent = Arc::clone(&self.agent);
        agent.check_still_valid(&self.who)?;
        let Subject::Run { id, ref selection, log_offset } = self.subject else {
            self.tell("overview", &agent.overview(&self.who)?);
            return Ok(());
        };
        let (run, selection) = (self.who.run(&agent, id)?, selection.clone());
        self.tell("run", &run);
        self.tell("activity", &agent.activity(id).await?);
        if let Some(selection) = selection {
            self.tell("mappings", &agent.mappings(id, selection).await?);
        }
        if log_offset.map(|offset| self.tell_log(id, offset)).transpose()? == Some(true)
            && run.status.is_final()
        {
            self.rest = Some(Duration::ZERO);
        } else if run.status.is_final() {
            self.tell("end", &());
            self.rest = None;
        }
        Ok(())
    }

    /// Says whether there was any more of it.
    fn tell_log(&mut self, run: RunId, from: u64) -> Result<bool> {
        let pieces = journal::read(&self.agent.layout.run(run).0, from)?;
        let has_more = !pieces.is_empty();
        for Piece { stream, bytes, next } in pieces {
            let entry = LogEntry { stream: stream.into(), next, content: Content::inline(bytes) };
            self.events
                .push(Event::default().event("log").id(next.to_string()).data(to_json(&entry)));
            if let Subject::Run { log_offset, .. } = &mut self.subject {
                *log_offset = Some(next);
            }
        }
        Ok(has_more)
    }

    fn tell(&mut self, name: &'static str, state: &impl Serialize) {
        let text = to_json(state);
        if self.sent.get(name) != Some(&text) {
            self.events.push(Event::default().event(name).data(&text));
            self.sent.insert(name, text);
        }
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the model has only text keys")
}

/// Streams `overview` events.
#[utoipa::path(get, path = "/v1/overview/events", tag = "views", responses((status = OK, body = String, content_type = "text/event-stream")))]
pub async fn watch_overview(who: Principal, State(agent): Shared) -> impl IntoResponse {
    Feed::stream(agent, who, Subject::Overview)
}

/// Streams `run` and `activity` events, and if asked `mappings` and `log`, until `end` or `error`.
#[utoipa::path(
    get, path = "/v1/runs/{id}/events", tag = "views", params(("id" = u64, Path), Parts, Selection),
    responses((status = OK, body = String, content_type = "text/event-stream"))
)]
pub async fn watch_run(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
    Query(parts): Query<Parts>,
    Query(selection): Query<Selection>,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    who.run(&agent, id)?;
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let log_offset = parts.log.then_some(resumed.unwrap_or(0));
    Ok(Feed::stream(
        agent,
        who,
        Subject::Run { id, selection: parts.mappings.then_some(selection), log_offset },
    ))
}
