//! What all responses have in common.

use std::sync::Arc;
use std::time::Instant;

use axum::body::Bytes;
use axum::extract::Request;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::Result;
use crate::access::Principal;
use crate::agent::Agent;

/// No cookie is set and no other origin is allowed, so another site can neither read nor act.
const SAFEGUARDS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

pub const JSON: &str = "application/json";

/// Describes a body of raw bytes in the OpenAPI document.
#[derive(utoipa::ToSchema)]
#[schema(value_type = String, format = Binary)]
pub struct Binary(#[expect(dead_code, reason = "only its schema is used")] Vec<u8>);

pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the model has only text keys")
}

impl Principal {
    /// Answers with JSON that may be large or slow to make, within the token's allowance.
    pub(super) async fn answer<T: Serialize>(
        self,
        agent: &Arc<Agent>,
        make: impl FnOnce(&Arc<Agent>, &Self) -> Result<T> + Send + 'static,
    ) -> Result<Response> {
        let who = self.clone();
        let rendered = self.render(agent, move |agent| Ok((to_json(&make(agent, &who)?), ())));
        Ok(([(CONTENT_TYPE, JSON)], rendered.await?.0).into_response())
    }

    /// Runs work that returns a response body and another value, within the token's allowance.
    pub(super) async fn render<T: Send + 'static>(
        &self,
        agent: &Arc<Agent>,
        make: impl FnOnce(&Arc<Agent>) -> Result<(Vec<u8>, T)> + Send + 'static,
    ) -> Result<(Bytes, T)> {
        let owned = Arc::clone(agent);
        self.allowance().render(&agent.tasks, move || make(&owned)).await
    }
}

/// Logs a request, adds the security headers, and gives axum's own errors the shape of ours.
pub async fn finish_response(request: Request, next: Next) -> Response {
    let (start, method, path) =
        (Instant::now(), request.method().clone(), request.uri().path().to_owned());
    let mut response = next.run(request).await;
    let is_json = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == JSON);
    if response.status().is_client_error() && !is_json {
        let (mut parts, body) = response.into_parts();
        let words = axum::body::to_bytes(body, 1 << 20).await.unwrap_or_default();
        let problem = match parts.status {
            StatusCode::NOT_FOUND => {
                problem!(NotFound, "there is no route {path}; /v1/openapi.json lists them")
            }
            StatusCode::METHOD_NOT_ALLOWED => {
                problem!(MethodNotAllowed, "{path} does not take {method}")
            }
            _ => problem!(Invalid, "{}", String::from_utf8_lossy(&words)),
        };
        parts.headers.remove(CONTENT_TYPE);
        parts.headers.remove(CONTENT_LENGTH);
        response = (parts.headers, problem).into_response();
    }
    for (name, value) in SAFEGUARDS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    tracing::debug!(%method, ?path, status = response.status().as_u16(), elapsed = ?start.elapsed(), "request");
    response
}
