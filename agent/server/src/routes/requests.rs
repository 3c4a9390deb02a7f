//! The parts of a request that many routes read.

use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use crate::access::Principal;
use crate::agent::Agent;
use crate::allowance::{Allowance, Permit};
use crate::connections::Connection;
use crate::{Result, deployments};
use offhost_api::{Name, Problem, Run, RunId, Size};

const MAX_BODY: Size = Size(4 << 20);
const MAX_BODY_TIME: Duration = Duration::from_secs(60);

pub type Shared = State<Arc<Agent>>;

/// The token or the pass that a request carries.
pub fn bearer_secret(headers: &HeaderMap) -> Result<&str> {
    let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match header {
        Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => Ok(secret.trim()),
        _ => Err(problem!(Unauthorized, "send a token as `Authorization: Bearer TOKEN`")),
    }
}

impl FromRequestParts<Arc<Agent>> for Principal {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, agent: &Arc<Agent>) -> Result<Self> {
        let who = agent.tokens.authenticate(bearer_secret(&parts.headers)?)?;
        parts.extensions.get::<Arc<Connection>>().map(|it| who.take_over(it)).transpose()?;
        // For the body, which is read next.
        parts.extensions.insert(Arc::clone(who.allowance()));
        Ok(who)
    }
}

impl Principal {
    /// The full name of a deployment that it may know of.
    pub(super) fn deployment(&self, name: Name) -> Result<Name> {
        let name = self.full_name(name);
        if self.sees_deployment(&name) { Ok(name) } else { Err(deployments::unknown(&name)) }
    }

    pub(super) fn run(&self, agent: &Agent, id: RunId) -> Result<Run> {
        let run = agent.runs.record(id)?.filter(|run| self.sees_runs_of(&run.owner));
        let run = run.ok_or_else(|| problem!(NotFound, "there is no run {id}"))?;
        // Even on a full disk, a run can be shown and removed.
        if let Err(problem) = agent.runs.unpack(&run) {
            tracing::warn!(run = id, %problem, "cannot give it a folder");
        }
        Ok(run)
    }
}

pub fn declared_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// A JSON body, whatever type it claims. None at all counts as `{}`. It counts against the token's
/// allowance while the permit is kept.
pub struct Body<T>(pub T, pub Permit);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let too_large = || {
            problem!(
                TooLarge,
                "a JSON body may have {MAX_BODY}; upload large content, and name its digest"
            )
        };
        if declared_length(request.headers()).is_some_and(|length| length > MAX_BODY.0) {
            return Err(too_large());
        }
        let allowance = request.extensions().get::<Arc<Allowance>>().cloned();
        let allowance =
            allowance.ok_or_else(|| problem!(Internal, "a route reads a body with no token"))?;
        let length = request.body().size_hint().upper().unwrap_or(MAX_BODY.0);
        let permit = allowance.receive(length as usize).await;
        let bytes = tokio::time::timeout(
            MAX_BODY_TIME,
            axum::body::to_bytes(request.into_body(), MAX_BODY.0 as usize),
        );
        let bytes = bytes
            .await
            .map_err(|_| problem!(Stalled, "the body stalled"))?
            .map_err(|_| too_large())?;

        let is_absent = matches!(&bytes[..], b"" | b"null");
        let mut json = serde_json::Deserializer::from_slice(if is_absent { b"{}" } else { &bytes });
        let value = serde_path_to_error::deserialize(&mut json).map_err(|error| {
            let field = Some(format!("{:.300}", error.path().to_string()))
                .filter(|_| error.inner().is_data());
            Problem {
                field: field.filter(|field| field != "."),
                ..problem!(Invalid, "{}", error.inner())
            }
        })?;
        json.end().map(|()| Self(value, permit)).map_err(|error| problem!(Invalid, "{error}"))
    }
}
