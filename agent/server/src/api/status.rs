//! The state of the agent itself.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::Shared;
use crate::Result;
use crate::access::Principal;
use crate::model::{DeviceState, Page, Role};

/// Succeeds while the agent takes work. It needs no token.
#[utoipa::path(get, path = "/healthz", tag = "agent", security(()), responses((status = OK, body = String)))]
pub async fn health(State(agent): Shared) -> Result<&'static str> {
    agent.check_open().map(|()| "ok\n")
}

/// Metrics for Prometheus, by device and deployment.
#[utoipa::path(get, path = "/metrics", tag = "agent", responses((status = OK, body = String)))]
pub async fn metrics(who: Principal, State(agent): Shared) -> Result<impl IntoResponse> {
    who.must_be(&[Role::View], "read metrics")?;
    Ok((
        [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        agent.metrics_text(),
    ))
}

/// Lists the devices.
#[utoipa::path(get, path = "/v1/devices", tag = "agent", responses((status = OK, body = Page<DeviceState>)))]
pub async fn list_devices(_: Principal, State(agent): Shared) -> Json<Page<DeviceState>> {
    Json(Page { items: agent.device_states(), next: None })
}
