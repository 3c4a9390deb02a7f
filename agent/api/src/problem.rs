//! The one shape of an error.

use std::{fmt, io};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The result of a request.
pub type Result<T> = std::result::Result<T, Problem>;

/// The body of every response that is not a success.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Refusal {
    /// What went wrong.
    pub error: Problem,
}

/// Why a request failed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The kind, which also decides the HTTP status.
    pub code: Code,
    /// The cause in words.
    pub message: String,
    /// The part of the request's body that is at fault, such as `limits.memory` or `devices[0]`.
    pub field: Option<String>,
}

/// A kind of failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// The request makes no sense.
    Invalid = 400,
    /// It has no valid token.
    Unauthorized = 401,
    /// Its token may not do this.
    Forbidden = 403,
    /// There is no such thing, or the token may not see it.
    NotFound = 404,
    /// The route takes other methods.
    MethodNotAllowed = 405,
    /// The body stopped arriving.
    Stalled = 408,
    /// It does not suit the present state.
    Conflict = 409,
    /// The run that an idempotency key started is no longer kept.
    Gone = 410,
    /// An upload must state its length.
    LengthRequired = 411,
    /// It is past a limit of size.
    TooLarge = 413,
    /// It is well formed, but this agent cannot run it.
    Unusable = 422,
    /// The token has too much under way, or too many unfetched results. Try again after `Retry-After`.
    Busy = 429,
    /// The agent failed.
    Internal = 500,
    /// The agent or the service is stopping. Try again after `Retry-After`.
    Unavailable = 503,
    /// The agent's disk is full.
    DiskFull = 507,
}

impl Problem {
    /// A problem with no field.
    pub fn new(code: Code, message: impl fmt::Display) -> Self {
        Self { code, message: format!("{:.4000}", message.to_string()), field: None }
    }

    /// The problem of a full disk.
    pub fn disk_full() -> Self {
        Self::new(Code::DiskFull, "the agent's disk is full")
    }

    /// Names the field of the request that caused it.
    pub fn at(self, field: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.field.iter().try_for_each(|field| write!(f, "`{field}`: "))?;
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::disk_full(),
            _ => Self::new(Code::Internal, format_args!("the agent cannot use its files: {error}")),
        }
    }
}
