//! Uploads.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};

use super::requests::Shared;
use super::requests::declared_length;
use super::responses::Binary;
use crate::Result;
use crate::access::Principal;
use offhost_api::{Blob, Digest, Role};

/// What an upload holds in memory, whatever its length.
const UPLOAD_BUFFER_BYTES: usize = 1 << 20;

/// Says whether the caller has uploaded a file, and so need not again.
#[utoipa::path(get, path = "/v1/blobs/{digest}", tag = "uploads", params(("digest" = Digest, Path)), responses((status = OK, body = Blob)))]
pub async fn find_blob(
    who: Principal,
    State(agent): Shared,
    Path(digest): Path<Digest>,
) -> Result<Json<Blob>> {
    let bytes = agent.storage.store.use_upload(who.name(), &digest)?;
    let bytes =
        bytes.ok_or_else(|| problem!(NotFound, "no file with this digest has been uploaded"))?;
    Ok(Json(Blob { digest, bytes }))
}

/// Uploads a module or a file under its SHA-256.
#[utoipa::path(
    put, path = "/v1/blobs/{digest}", tag = "uploads", params(("digest" = Digest, Path)),
    request_body(content = inline(Binary), content_type = "application/octet-stream"),
    responses((status = CREATED, body = Blob))
)]
pub async fn upload(
    who: Principal,
    State(agent): Shared,
    Path(digest): Path<Digest>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Blob>)> {
    who.must_be(&[Role::Invoke, Role::Deploy], "upload")?;
    let bytes = declared_length(&headers)
        .ok_or_else(|| problem!(LengthRequired, "an upload needs a Content-Length"))?;
    let _buffers = who.allowance().receive(UPLOAD_BUFFER_BYTES).await;
    agent.storage.upload(who.name().clone(), digest.clone(), bytes, body).await?;
    Ok((StatusCode::CREATED, Json(Blob { digest, bytes })))
}
