//! What the dashboard shows, as plain answers.

use std::fs::File;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use offhost_sandbox::{Activity, Selection, TablePage};
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::responses::JSON;
use super::{Shared, results};
use crate::Result;
use crate::access::Principal;
use crate::model::{Overview, RunId};

/// What the trace of a live run counts against its reader, so that a token reads few at a time.
const LIVE_TRACE_BYTES: usize = 4 << 20;

/// Gives the agent at a glance.
#[utoipa::path(get, path = "/v1/overview", tag = "views", responses((status = OK, body = Overview)))]
pub async fn get_overview(who: Principal, State(agent): Shared) -> Result<Response> {
    who.answer(&agent, |agent, who| agent.overview(who)).await
}

/// Gives a page of a run's mappings, as they are now or were at its end.
#[utoipa::path(get, path = "/v1/runs/{id}/mappings", tag = "views", params(("id" = u64, Path), Selection), responses((status = OK, body = TablePage)))]
pub async fn get_mappings(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
    Query(selection): Query<Selection>,
) -> Result<Response> {
    who.answer(&agent, move |agent, who| who.run(agent, id).map(|_| agent.mappings(id, &selection)))
        .await
}

/// Gives what a run has done so far: its totals, programs, sites and findings.
#[utoipa::path(get, path = "/v1/runs/{id}/activity", tag = "views", params(("id" = u64, Path)), responses((status = OK, body = Activity)))]
pub async fn get_activity(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
) -> Result<Response> {
    who.answer(&agent, move |agent, who| who.run(agent, id).map(|_| agent.activity(id))).await
}

/// Gives a traced run's maps, copies and launches so far, in Chrome's trace format.
#[utoipa::path(get, path = "/v1/runs/{id}/trace", tag = "views", params(("id" = u64, Path)), responses((status = OK, body = Object)))]
pub async fn get_trace(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
) -> Result<Response> {
    require!(who.run(&agent, id)?.trace, NotFound, "run {id} has no trace; start it with --trace");
    let Some(live) = agent.runs.get(id) else {
        let file = File::open(agent.layout.run(id).trace());
        return results::send(
            file.map_err(|_| problem!(NotFound, "the trace of run {id} could not be stored"))?,
            JSON,
        );
    };
    let permit = who.allowance().send(LIVE_TRACE_BYTES).await;
    let (reader, writer) = tokio::io::duplex(256 << 10);
    let writer = SyncIoBridge::new(writer);
    // A thread of its own, since a slow reader would keep one from the runs.
    std::thread::Builder::new()
        .name("trace".into())
        .spawn(move || (live.observer.write_trace(writer), permit))?;
    Ok(([(CONTENT_TYPE, JSON)], Body::from_stream(ReaderStream::with_capacity(reader, 64 << 10)))
        .into_response())
}
