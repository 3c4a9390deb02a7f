//! The same as server-sent events.
//!
//! Each event but `log` holds a whole state, and is sent when that changes, so a viewer who connects
//! again needs nothing from before. States are taken only as fast as the viewer reads them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use offhost_sandbox::Selection;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::Shared;
use super::responses::to_json;
use crate::access::Principal;
use crate::journal::{self, Piece};
use crate::model::{Content, LogEntry, RunId};
use crate::watching::{Snapshot, View};
use crate::{Agent, Result};

/// A comment after this much silence shows a viewer that its connection is alive.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// Once the agent has drained, viewers get this long for the last states.
const LAST_LOOK: Duration = Duration::from_millis(250);

#[derive(Deserialize, IntoParams)]
pub struct Parts {
    /// Whether to send `mappings` events, for the selection.
    #[serde(default)]
    mappings: bool,
    /// Whether to send `log` events. Each has an id, after which `Last-Event-ID` resumes.
    #[serde(default)]
    log: bool,
}

#[derive(Clone, Debug)]
enum Subject {
    Overview,
    Run(RunId, Option<Selection>),
}

/// Compact JSON has no line break, so the state is one `data` line.
fn event(name: &str, id: Option<u64>, state: &impl Serialize) -> Vec<u8> {
    let id = id.map(|id| format!("id: {id}\n")).unwrap_or_default();
    [format!("event: {name}\n{id}data: ").into_bytes(), to_json(state), b"\n\n".into()].concat()
}

impl Subject {
    /// Its events, and whether they are final.
    fn look(&self, agent: &Agent, who: &Principal) -> Result<(Vec<Vec<u8>>, bool)> {
        let Self::Run(id, selection) = self else {
            return Ok((vec![event("overview", None, &agent.overview(who)?)], false));
        };
        let run = who.run(agent, *id)?;
        let mut events =
            vec![event("run", None, &run), event("activity", None, &agent.activity(*id))];
        events.extend(selection.iter().map(|it| event("mappings", None, &agent.mappings(*id, it))));
        Ok((events, run.status.is_final()))
    }
}

struct Feed {
    agent: Arc<Agent>,
    who: Principal,
    subject: Subject,
    view: Arc<View>,
    /// Where the run's log goes on, if it is wanted.
    log_offset: Option<u64>,
    sent: Vec<Bytes>,
    spoke_at: Instant,
    /// `None` once there is no more to tell.
    due_at: Option<Instant>,
}

impl Feed {
    fn stream(
        agent: Arc<Agent>,
        who: Principal,
        subject: Subject,
        log_offset: Option<u64>,
    ) -> Response {
        // An agent that has drained must not wait for its viewers.
        let tasks = agent.tasks.clone();
        let gone = async move {
            tasks.wait().await;
            tokio::time::sleep(LAST_LOOK).await;
        };
        let (view, now) = (who.allowance().views.watch(format!("{subject:?}")), Instant::now());
        let feed = Self {
            agent,
            who,
            subject,
            view,
            log_offset,
            sent: Vec::new(),
            spoke_at: now,
            due_at: Some(now),
        };
        let events = stream::unfold(feed, Self::next).flat_map(stream::iter).take_until(gone);
        let body = Body::from_stream(events.map(Ok::<_, Infallible>));
        ([(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")], body).into_response()
    }

    async fn next(mut self) -> Option<(Vec<Bytes>, Self)> {
        tokio::time::sleep_until(self.due_at?.into()).await;
        let mut events = self.news().await.unwrap_or_else(|problem| {
            self.due_at = None;
            vec![event("error", None, &problem).into()]
        });
        if !events.is_empty() || self.spoke_at.elapsed() > KEEP_ALIVE {
            events.extend(events.is_empty().then(|| Bytes::from_static(b":\n\n")));
            self.spoke_at = Instant::now();
        }
        Some((events, self))
    }

    async fn news(&mut self) -> Result<Vec<Bytes>> {
        self.agent.check_still_valid(&self.who)?;
        let views = &self.who.allowance().views;
        let Snapshot { events, is_final, expires_at } =
            views.snapshot(&self.view, self.look()).await?;
        let mut news: Vec<_> =
            events.iter().filter(|it| !self.sent.contains(it)).cloned().collect();
        self.sent = events;
        let log = self.read_log().await?;
        self.due_at = match (is_final, &log) {
            (false, _) => Some(expires_at),
            (true, Some(_)) => Some(Instant::now()),
            (true, None) => None,
        };
        news.extend(log);
        news.extend(self.due_at.is_none().then(|| event("end", None, &()).into()));
        Ok(news)
    }

    async fn look(&self) -> Result<(Vec<Bytes>, bool, Duration)> {
        let (subject, who) = (self.subject.clone(), self.who.clone());
        let look = move |agent: &Arc<Agent>| {
            let start = Instant::now();
            let (events, is_final) = subject.look(agent, &who)?;
            let lengths: Vec<_> = events.iter().map(Vec::len).collect();
            Ok((events.concat(), (lengths, is_final, start.elapsed())))
        };
        let (mut all, (lengths, is_final, cost)) =
            self.who.allowance().render(&self.agent, look).await?;
        Ok((lengths.into_iter().map(|length| all.split_to(length)).collect(), is_final, cost))
    }

    /// The next events of the log, if it is wanted and there are any.
    async fn read_log(&mut self) -> Result<Option<Bytes>> {
        let (&Subject::Run(id, _), Some(from)) = (&self.subject, self.log_offset) else {
            return Ok(None);
        };
        if self.agent.runs.get(id).is_some_and(|live| *live.journal.watch().borrow() == from) {
            return Ok(None);
        }
        let read = move |agent: &Arc<Agent>| {
            let pieces = journal::read(&agent.layout.run(id).0, from)?;
            let end = pieces.last().map(|last| last.next);
            let events = pieces.into_iter().flat_map(|Piece { stream, bytes, next }| {
                let entry =
                    LogEntry { stream: stream.into(), next, content: Content::inline(bytes) };
                event("log", Some(next), &entry)
            });
            Ok((events.collect(), end))
        };
        let (events, end) = self.who.allowance().render(&self.agent, read).await?;
        self.log_offset = end.or(self.log_offset);
        Ok(end.map(|_| events))
    }
}

/// Streams `overview` events.
#[utoipa::path(get, path = "/v1/overview/events", tag = "views", responses((status = OK, body = String, content_type = "text/event-stream")))]
pub async fn watch_overview(who: Principal, State(agent): Shared) -> Response {
    Feed::stream(agent, who, Subject::Overview, None)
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
) -> Result<Response> {
    who.run(&agent, id)?;
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let log_offset = parts.log.then_some(resumed.unwrap_or(0));
    Ok(Feed::stream(agent, who, Subject::Run(id, parts.mappings.then_some(selection)), log_offset))
}
