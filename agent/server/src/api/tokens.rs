//! Tokens, which only an admin manages, and passes.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;

use super::Shared;
use super::requests::{Body, Paging};
use crate::Result;
use crate::access::Principal;
use crate::model::{Name, NewToken, Page, Pass, Token};

/// Lists the issued tokens by name.
#[utoipa::path(get, path = "/v1/tokens", tag = "tokens", params(Paging), responses((status = OK, body = Page<Token>)))]
pub async fn list_tokens(
    who: Principal,
    State(agent): Shared,
    Query(page): Query<Paging>,
) -> Result<Json<Page<Token>>> {
    who.must_be(&[], "list tokens")?;
    let limit = page.limit()?;
    Ok(Json(Page::new(agent.store.tokens(page.after(), limit + 1)?, limit, |token| {
        token.name.to_string()
    })))
}

/// Issues a token.
#[utoipa::path(post, path = "/v1/tokens", tag = "tokens", request_body = Token, responses((status = CREATED, body = NewToken)))]
pub async fn issue(
    who: Principal,
    State(agent): Shared,
    Body(token): Body<Token>,
) -> Result<(StatusCode, Json<NewToken>)> {
    who.must_be(&[], "issue tokens")?;
    Ok((StatusCode::CREATED, Json(agent.blocking(|agent| agent.issue(token)).await?)))
}

/// Revokes a token. Its deployments and runs stay.
#[utoipa::path(delete, path = "/v1/tokens/{name}", tag = "tokens", params(("name" = Name, Path)), responses((status = NO_CONTENT, description = "Revoked")))]
pub async fn revoke(
    who: Principal,
    State(agent): Shared,
    Path(name): Path<Name>,
) -> Result<StatusCode> {
    who.must_be(&[], "revoke tokens")?;
    agent.blocking(move |agent| agent.revoke(&name)).await.map(|()| StatusCode::NO_CONTENT)
}

/// Makes a pass for the caller's token, which lasts a week.
#[utoipa::path(post, path = "/v1/passes", tag = "tokens", responses((status = OK, body = Pass)))]
pub async fn issue_pass(who: Principal, State(agent): Shared) -> Json<Pass> {
    Json(agent.issue_pass(&who))
}
