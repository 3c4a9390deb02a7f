//! Conversions for axum and SQLite. Rust allows them only in the crate that defines the types.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use rusqlite::ToSql;
use rusqlite::types::Assign;

use crate::{Code, Digest, Name, Problem, Refusal};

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

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DiskFull) => Self::disk_full(),
            _ => Self::new(Code::Internal, format!("the agent cannot use its database: {error}")),
        }
    }
}

impl ToSql for Name {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        self.as_str().to_sql(place)
    }
}

impl ToSql for Digest {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        self.as_str().to_sql(place)
    }
}
