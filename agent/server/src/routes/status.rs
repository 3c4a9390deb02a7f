//! The state of the agent itself.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::requests::Shared;
use crate::access::Principal;
use crate::{Result, overview};
use offhost_api::{DeviceState, Page, Role};

/// Succeeds while the agent takes work. It needs no token.
#[utoipa::path(get, path = "/healthz", tag = "agent", security(()), responses((status = OK, body = String)))]
pub async fn health(State(agent): Shared) -> Result<&'static str> {
    agent.tasks.check_open().map(|()| "ok\n")
}

/// Metrics for Prometheus, by device and deployment.
#[utoipa::path(get, path = "/metrics", tag = "agent", responses((status = OK, body = String, content_type = "application/openmetrics-text")))]
pub async fn metrics(who: Principal, State(agent): Shared) -> Result<impl IntoResponse> {
    who.must_be(&[Role::View], "read metrics")?;
    Ok((
        [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        agent.runs.metrics.text(
            &agent.runs.all(),
            &overview::devices(&agent),
            overview::nodes(&agent).as_deref(),
        ),
    ))
}

/// Lists the devices.
#[utoipa::path(get, path = "/v1/devices", tag = "agent", responses((status = OK, body = Page<DeviceState>)))]
pub async fn list_devices(_: Principal, State(agent): Shared) -> Json<Page<DeviceState>> {
    Json(Page { items: overview::devices(&agent), next: None })
}
