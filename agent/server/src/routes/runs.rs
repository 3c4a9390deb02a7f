//! Starting, finding and cancelling runs.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::header::LOCATION;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use super::requests::Body;
use super::requests::Shared;
use crate::access::Principal;
use crate::admission::Lane;
use crate::agent::Agent;
use crate::intake::Submission;
use crate::runs::{FETCHING_TIME, Live};
use crate::store::Packed;
use crate::{Result, journal};
use offhost_api::queries::{Abridging, Paging, RunQuery, Waiting};
use offhost_api::{Finished, Invocation, Name, Page, Role, Run, RunId, RunOrFinished};

const MAX_INLINE_LOG_BYTES: u64 = 1 << 20;

/// A run whose whole result is in the answer may be evicted after `grace`.
async fn with_results(
    agent: &Arc<Agent>,
    who: Principal,
    run: Run,
    grace: Duration,
) -> Result<Response> {
    let run = agent.runs.ended(run).await?;
    who.answer(agent, move |agent, who| {
        let folder = agent.storage.layout.run(run.id);
        let (streams, truncated) =
            journal::read_streams(&folder.0, MAX_INLINE_LOG_BYTES).map_err(|error| match error
                .kind()
            {
                ErrorKind::NotFound => problem!(NotFound, "run {} is no longer kept", run.id),
                _ => error.into(),
            })?;
        let report = std::fs::read_to_string(folder.report())
            .ok()
            .and_then(|text| RawValue::from_string(text).ok());
        if !truncated && !folder.outputs().exists() && run.owner == *who.name() {
            agent.runs.note_fetched(run.id, if run.trace { FETCHING_TIME } else { grace });
        }
        Ok(Finished::new(run, streams, truncated, report))
    })
    .await
}

/// The same for a request that was held in memory, and may have been moved to disk since.
async fn with_held_results(
    agent: &Arc<Agent>,
    who: Principal,
    live: &Live,
    mut results: oneshot::Receiver<Packed>,
) -> Result<Response> {
    live.settled.cancelled().await;
    let Ok(Packed { run, reply, report, .. }) = results.try_recv() else {
        return with_results(agent, who, live.record(), Duration::ZERO).await;
    };
    let report = RawValue::from_string(report).ok();
    Ok(Json(Finished::new(run, [reply, Vec::new()], false, report)).into_response())
}

fn location(id: RunId) -> [(HeaderName, String); 1] {
    [(LOCATION, format!("/v1/runs/{id}"))]
}

/// Starts a job, or sends a request to a service.
#[utoipa::path(
    post, path = "/v1/deployments/{name}/runs", tag = "runs",
    params(
        ("name" = Name, Path), Waiting,
        ("Idempotency-Key" = Option<String>, Header, description = "A request that is repeated with it starts one run")
    ),
    request_body = Option<Invocation>,
    responses(
        (status = OK, body = Finished, description = "With `wait`: the run has ended"),
        (status = ACCEPTED, body = Run, description = "Without `wait`: the run is accepted")
    )
)]
pub async fn invoke(
    who: Principal,
    State(agent): Shared,
    Path(name): Path<Name>,
    Query(Waiting { wait }): Query<Waiting>,
    headers: HeaderMap,
    Body(invocation, body_permit): Body<Invocation>,
) -> Result<Response> {
    who.must_be(&[Role::Invoke, Role::Deploy], "invoke")?;
    let lane = Lane { owner: who.name().clone(), deployment: who.deployment(name)? };
    let key = headers.get("idempotency-key").map(|key| key.as_bytes().escape_ascii().to_string());
    let submission = Submission { lane, invocation, key, is_awaited: wait };
    if let Some((live, results)) = agent.intake.try_hold(&submission) {
        drop(body_permit);
        let answer = with_held_results(&agent, who, &live, results).await;
        return Ok((location(live.id), answer).into_response());
    }
    let run =
        agent.intake.submit(submission, (who.allowance().submit().await, body_permit)).await?;
    let location = location(run.id);
    Ok(match wait {
        true => (location, with_results(&agent, who, run, Duration::ZERO).await).into_response(),
        false => (StatusCode::ACCEPTED, location, Json(run)).into_response(),
    })
}

/// Lists runs, the newest first.
#[utoipa::path(get, path = "/v1/runs", tag = "runs", params(RunQuery, Abridging, Paging), responses((status = OK, body = Page<Run>)))]
pub async fn list_runs(
    who: Principal,
    State(agent): Shared,
    Query(asked): Query<RunQuery>,
    Query(Abridging { abridged }): Query<Abridging>,
    Query(page): Query<Paging>,
) -> Result<Response> {
    let (below, limit) = (page.below()?, page.limit()?);
    if asked.owner.as_ref().is_some_and(|owner| !who.sees_runs_of(owner)) {
        return Ok(Json(Page::<Run> { items: Vec::new(), next: None }).into_response());
    }
    let filter = RunQuery {
        deployment: asked.deployment.map(|name| who.full_name(name)),
        owner: asked.owner.or_else(|| who.confined_to().cloned()),
        ..asked
    };
    who.answer(&agent, move |agent, _| {
        agent.runs.move_all_to_disk();
        let mut page = agent.storage.store.runs(&filter, below, limit)?;
        if abridged {
            page.items = page.items.iter().map(Run::abridged).collect();
        }
        Ok(page)
    })
    .await
}

/// Describes a run. With `wait` it answers when the run has ended, and adds its results.
#[utoipa::path(get, path = "/v1/runs/{id}", tag = "runs", params(("id" = u64, Path), Waiting), responses((status = OK, body = RunOrFinished)))]
pub async fn get_run(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
    Query(Waiting { wait }): Query<Waiting>,
) -> Result<Response> {
    if wait {
        let run = who.run(&agent, id)?;
        return with_results(&agent, who, run, FETCHING_TIME).await;
    }
    who.answer(&agent, move |agent, who| who.run(agent, id)).await
}

/// Removes a finished run, with its log, report and files.
#[utoipa::path(delete, path = "/v1/runs/{id}", tag = "runs", params(("id" = u64, Path)), responses((status = OK, body = Run)))]
pub async fn remove_run(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
) -> Result<Response> {
    who.must_be(&[Role::Invoke, Role::Deploy], "remove runs")?;
    who.answer(&agent, move |agent, who| {
        let run = who.run(agent, id)?;
        agent.runs.remove(&run).map(|()| run)
    })
    .await
}

/// Ends a run, and gives it as it has ended. One that had ended already stays as it was.
#[utoipa::path(post, path = "/v1/runs/{id}/cancel", tag = "runs", params(("id" = u64, Path)), responses((status = OK, body = Run)))]
pub async fn cancel(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
) -> Result<Json<Run>> {
    who.must_be_able_to_cancel()?;
    agent.runs.cancel(who.run(&agent, id)?).await.map(Json)
}
