//! The HTTP API. Its OpenAPI document is generated from the handlers' attributes.

mod blobs;
mod dashboard;
mod deployments;
mod events;
mod requests;
mod responses;
mod results;
mod runs;
mod status;
mod tokens;
mod views;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Router, middleware};
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Agent;
use crate::model::{LogEntry, Refusal};

type Shared = State<Arc<Agent>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "offhost", description = "Deploys and runs untrusted accelerator programs."),
    components(schemas(Refusal, LogEntry, offhost_sandbox::Column))
)]
struct Document;

pub fn router(agent: Arc<Agent>) -> Router {
    let (router, document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(status::health))
        .routes(routes!(status::metrics))
        .routes(routes!(status::list_devices))
        .routes(routes!(blobs::find_blob, blobs::upload))
        .routes(routes!(deployments::list_deployments))
        .routes(routes!(deployments::get_deployment, deployments::deploy, deployments::undeploy))
        .routes(routes!(deployments::list_revisions))
        .routes(routes!(deployments::roll_back))
        .routes(routes!(runs::invoke))
        .routes(routes!(runs::list_runs))
        .routes(routes!(runs::get_run, runs::remove_run))
        .routes(routes!(runs::cancel))
        .routes(routes!(results::get_log))
        .routes(routes!(results::get_report))
        .routes(routes!(results::list_files))
        .routes(routes!(results::get_file))
        .routes(routes!(tokens::list_tokens, tokens::issue))
        .routes(routes!(tokens::revoke))
        .routes(routes!(tokens::issue_pass))
        .routes(routes!(tokens::prove))
        .routes(routes!(views::get_overview))
        .routes(routes!(views::get_mappings))
        .routes(routes!(views::get_activity))
        .routes(routes!(views::get_trace))
        .routes(routes!(events::watch_overview))
        .routes(routes!(events::watch_run))
        .split_for_parts();
    // It needs no token, so all its readers share one copy.
    let document = Bytes::from(responses::to_json(&with_common_parts(json!(document))));
    router
        .route("/v1/openapi.json", get(async || ([(CONTENT_TYPE, responses::JSON)], document)))
        .merge(dashboard::routes())
        .layer(middleware::from_fn(responses::polish))
        .with_state(agent)
}

/// Adds the token and the error, which all routes share.
fn with_common_parts(mut document: Value) -> Value {
    document["components"]["securitySchemes"] =
        json!({"token": {"type": "http", "scheme": "bearer"}});
    document["security"] = json!([{"token": []}]);
    document["info"].as_object_mut().map(|info| info.remove("license"));
    let refusal = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}});
    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for operation in paths.filter_map(Value::as_object_mut).flat_map(|methods| methods.values_mut())
    {
        operation["responses"]["default"] = json!({"description": "An error", "content": refusal});
    }
    document
}
