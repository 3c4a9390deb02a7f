//! What the dashboard shows, as plain answers.

use std::io::Seek;

use axum::extract::{Path, Query, State};
use axum::response::Response;

use super::requests::Shared;
use super::responses::JSON;
use super::results;
use crate::Result;
use crate::access::Principal;
use crate::overview;
use offhost_api::{Activity, Overview, RunId, Selection, Status, TablePage};

/// Reading a live run's trace counts this much against the token's allowance, which limits how many
/// it reads at once.
const LIVE_TRACE_BYTES: usize = 4 << 20;

/// Returns the devices, the deployments, and the running, queued and latest runs.
#[utoipa::path(get, path = "/v1/overview", tag = "views", responses((status = OK, body = Overview)))]
pub async fn get_overview(who: Principal, State(agent): Shared) -> Result<Response> {
    who.answer(&agent, |agent, who| overview::take(agent, who)).await
}

/// Gives a page of a run's mappings, as they are now, or were at its end or at a moment of its history.
#[utoipa::path(get, path = "/v1/runs/{id}/mappings", tag = "views", params(("id" = u64, Path), Selection), responses((status = OK, body = TablePage)))]
pub async fn get_mappings(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
    Query(selection): Query<Selection>,
) -> Result<Response> {
    who.answer(&agent, move |agent, who| {
        who.run(agent, id).map(|_| agent.runs.mappings(id, &selection))
    })
    .await
}

/// Gives what a run has done so far: its totals, programs, sites, findings, history and faults.
#[utoipa::path(get, path = "/v1/runs/{id}/activity", tag = "views", params(("id" = u64, Path)), responses((status = OK, body = Activity)))]
pub async fn get_activity(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
) -> Result<Response> {
    who.answer(&agent, move |agent, who| who.run(agent, id).map(|run| agent.runs.activity(&run)))
        .await
}

/// Gives a traced run's maps, copies and launches so far, in Chrome's trace format.
#[utoipa::path(get, path = "/v1/runs/{id}/trace", tag = "views", params(("id" = u64, Path)), responses((status = OK, body = Object)))]
pub async fn get_trace(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
) -> Result<Response> {
    let run = who.run(&agent, id)?;
    require!(run.trace, NotFound, "run {id} has no trace; start it with --trace");
    if let Some(live) = agent.runs.get(id).filter(|_| run.status == Status::Running) {
        // It goes through a file, so that a slow reader does not hold up the worker.
        let permit = who.allowance().send(LIVE_TRACE_BYTES).await;
        let mut file = tempfile::tempfile_in(agent.storage.layout.scratch())?;
        let copy =
            move || Ok(live.link().write_trace(&file).and_then(|()| file.rewind()).map(|()| file));
        match who.allowance().work(&agent.tasks, copy).await?.1 {
            Ok(file) => return results::send_then(file, JSON, move || drop(permit)),
            Err(error) => require!(
                who.run(&agent, id)?.status.is_final(),
                Unavailable,
                "run {id} cannot give its trace at this moment: {error}"
            ),
        }
    }
    require!(run.status != Status::Queued, NotFound, "run {id} has no trace yet, as it is queued");
    let lost = || problem!(NotFound, "run {id} has no trace, as it never started or was cut off");
    results::send(agent.runs.stored_trace(id).ok_or_else(lost)?, JSON)
}
