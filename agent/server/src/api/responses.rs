//! What all responses have in common.

use std::time::Instant;

use axum::Json;
use axum::extract::Request;
use axum::http::header::{
    CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::model::{Code, Problem, Refusal};

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let header = match self.code {
            Code::Busy | Code::Unavailable => Some([(RETRY_AFTER, "1")]),
            Code::Unauthorized => Some([(WWW_AUTHENTICATE, "Bearer")]),
            _ => None,
        };
        if matches!(self.code, Code::Internal | Code::DiskFull) {
            tracing::error!(problem = %self, "a request failed");
        }
        let status =
            StatusCode::from_u16(self.code as u16).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, header, Json(Refusal { error: self })).into_response()
    }
}

/// Logs a request, and gives axum's own refusals the shape of ours.
pub async fn polish(request: Request, next: Next) -> Response {
    let (start, method, path) =
        (Instant::now(), request.method().clone(), request.uri().path().to_owned());
    let mut response = next.run(request).await;
    let is_json =
        response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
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
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    tracing::debug!(%method, ?path, status = response.status().as_u16(), elapsed = ?start.elapsed(), "request");
    response
}
