//! Streams of [`Event`]s. A state is taken only as fast as its viewer reads.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};

use super::requests::Shared;
use crate::Result;
use crate::access::Principal;
use crate::agent::Agent;
use crate::journal::{self, Piece};
use crate::overview;
use crate::watching::{Snapshot, View};
use offhost_api::queries::EventsQuery;
use offhost_api::{Event, LogEntry, RunId, Selection};

/// A comment after this much silence shows a viewer that its connection is alive.
const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// One also follows each batch of events, so that a viewer knows when it has the whole state.
const COMMENT: &[u8] = b":\n\n";
/// Once the agent has drained, viewers get this long for the last states.
const LAST_LOOK: Duration = Duration::from_millis(250);

#[derive(Clone, Debug)]
enum Subject {
    Overview,
    Run(RunId, Option<Selection>),
}

pub fn stream_response(events: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let kept_alive = stream::unfold(Box::pin(events), |mut events| async move {
        let next = tokio::time::timeout(KEEP_ALIVE, events.next()).await;
        Some((next.unwrap_or(Some(COMMENT.into()))?, events))
    });
    let body = Body::from_stream(kept_alive.map(Ok::<_, Infallible>));
    ([(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")], body).into_response()
}

/// Where a viewer's log goes on: after the last event that it had, or at the start.
pub fn last_event_id(headers: &HeaderMap) -> u64 {
    headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok()).unwrap_or(0)
}

impl Subject {
    /// Its events, and whether they are final.
    fn look(&self, agent: &Agent, who: &Principal) -> Result<(Vec<Vec<u8>>, bool)> {
        let Self::Run(id, selection) = self else {
            return Ok((vec![Event::Overview(overview::take(agent, who)?).encode()], false));
        };
        let run = who.run(agent, *id)?;
        let is_final = run.status.is_final();
        let activity = agent.runs.activity(&run);
        let mut events = vec![Event::Run(run), Event::Activity(activity)];
        events.extend(selection.iter().map(|it| Event::Mappings(agent.runs.mappings(*id, it))));
        Ok((events.iter().map(Event::encode).collect(), is_final))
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
    /// When to look next, or `None` when the stream has ended.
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
        let tasks = agent.tasks.tracker.clone();
        let gone = async move {
            tasks.wait().await;
            tokio::time::sleep(LAST_LOOK).await;
        };
        let (view, now) = (who.allowance().views.watch(format!("{subject:?}")), Instant::now());
        let feed =
            Self { agent, who, subject, view, log_offset, sent: Vec::new(), due_at: Some(now) };
        stream_response(stream::unfold(feed, Self::next).flat_map(stream::iter).take_until(gone))
    }

    async fn next(mut self) -> Option<(Vec<Bytes>, Self)> {
        tokio::time::sleep_until(self.due_at?.into()).await;
        let mut events = self.news().await.unwrap_or_else(|problem| {
            self.due_at = None;
            vec![Event::Error(problem).encode().into()]
        });
        if !events.is_empty() && self.due_at.is_some() {
            events.push(COMMENT.into());
        }
        Some((events, self))
    }

    async fn news(&mut self) -> Result<Vec<Bytes>> {
        self.agent.tokens.check_still_valid(&self.who)?;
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
        news.extend(self.due_at.is_none().then(|| Event::End.encode().into()));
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
        let (mut all, (lengths, is_final, cost)) = self.who.render(&self.agent, look).await?;
        Ok((lengths.into_iter().map(|length| all.split_to(length)).collect(), is_final, cost))
    }

    /// The next events of the log, if it is wanted and there are any.
    async fn read_log(&mut self) -> Result<Option<Bytes>> {
        let (&Subject::Run(id, _), Some(from)) = (&self.subject, self.log_offset) else {
            return Ok(None);
        };
        if self.agent.runs.get(id).is_some_and(|live| live.journal.end() == from) {
            return Ok(None);
        }
        let read = move |agent: &Arc<Agent>| {
            let pieces = journal::read(&agent.storage.layout.run(id).0, from)?;
            let end = pieces.last().map(|last| last.next);
            let events = pieces.into_iter().flat_map(|Piece { stream, bytes, next }| {
                Event::Log(LogEntry::new(stream, next, bytes)).encode()
            });
            Ok((events.collect(), end))
        };
        let (events, end) = self.who.render(&self.agent, read).await?;
        self.log_offset = end.or(self.log_offset);
        Ok(end.map(|_| events))
    }
}

/// Streams `overview` events.
#[utoipa::path(get, path = "/v1/overview/events", tag = "views", responses((status = OK, body = ref("#/components/schemas/EncodedEvent"), content_type = "text/event-stream")))]
pub async fn watch_overview(who: Principal, State(agent): Shared) -> Response {
    Feed::stream(agent, who, Subject::Overview, None)
}

/// Streams `run` and `activity` events, and if asked `mappings` and `log`, until `end` or `error`.
#[utoipa::path(
    get, path = "/v1/runs/{id}/events", tag = "views", params(("id" = u64, Path), EventsQuery, Selection),
    responses((status = OK, body = ref("#/components/schemas/EncodedEvent"), content_type = "text/event-stream"))
)]
pub async fn watch_run(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
    Query(parts): Query<EventsQuery>,
    Query(selection): Query<Selection>,
    headers: HeaderMap,
) -> Result<Response> {
    who.run(&agent, id)?;
    let log_offset = parts.log.then(|| last_event_id(&headers));
    Ok(Feed::stream(agent, who, Subject::Run(id, parts.mappings.then_some(selection)), log_offset))
}
