//! All routes, and the OpenAPI document that describes them.

use std::sync::Arc;

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Router, middleware};
use offhost_api::{Column, Event, Finished, LogEntry, Outcome, Refusal};
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{
    blobs, dashboard, deployments, events, nodes, responses, results, runs, status, tokens, views,
};
use crate::agent::Agent;

#[derive(OpenApi)]
#[openapi(
    info(title = "offhost", description = "Deploys and runs untrusted accelerator programs."),
    components(schemas(Refusal, LogEntry, Column, Event, Finished, Outcome))
)]
struct Document;

fn documented_routes() -> OpenApiRouter<Arc<Agent>> {
    OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(status::health))
        .routes(routes!(status::metrics))
        .routes(routes!(status::list_devices))
        .routes(routes!(nodes::list_nodes))
        .routes(routes!(nodes::drain))
        .routes(routes!(nodes::resume))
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
        .routes(routes!(tokens::get_session))
        .routes(routes!(tokens::prove))
        .routes(routes!(views::get_overview))
        .routes(routes!(views::get_mappings))
        .routes(routes!(views::get_activity))
        .routes(routes!(views::get_trace))
        .routes(routes!(events::watch_overview))
        .routes(routes!(events::watch_run))
}

/// The OpenAPI document. `agent/api/openapi.json` is a copy, which a test keeps up to date.
pub fn openapi_document() -> Value {
    with_encoded_event(with_common_parts(json!(documented_routes().into_openapi())))
}

pub fn router(agent: Arc<Agent>) -> Router {
    // It needs no token, so all its readers share one copy.
    let document = Bytes::from(responses::to_json(&openapi_document()));
    Router::from(documented_routes())
        .route("/v1/openapi.json", get(async || ([(CONTENT_TYPE, responses::JSON)], document)))
        .merge(dashboard::routes())
        .layer(middleware::from_fn(responses::finish_response))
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
        // OpenAPI requires a description, and utoipa leaves out an empty one.
        let responses = operation["responses"].as_object_mut().into_iter().flatten();
        for (_, response) in responses.filter(|(_, it)| it.get("description").is_none()) {
            response["description"] = json!("Success");
        }
        operation["responses"]["default"] = json!({"description": "An error", "content": refusal});
    }
    document
}

/// `Event` describes an event whose data has been parsed. This adds the same as it is on the wire.
fn with_encoded_event(mut document: Value) -> Value {
    let schemas = &mut document["components"]["schemas"];
    let mut kinds = schemas["Event"]["oneOf"].clone();
    let properties = kinds.as_array_mut().into_iter().flatten().map(|kind| &mut kind["properties"]);
    for data in properties.filter_map(|properties| properties.get_mut("data")) {
        *data = json!({"type": "string", "contentMediaType": "application/json", "contentSchema": data});
    }
    schemas["EncodedEvent"] =
        json!({"description": "An `Event` whose data is still JSON text.", "oneOf": kinds});
    document
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_committed_document_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../api/openapi.json");
        let generated = format!("{:#}\n", super::openapi_document());
        if std::env::var_os("OFFHOST_REGENERATE").is_some() {
            std::fs::write(path, &generated).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == generated, "run `make regenerate`");
    }
}
