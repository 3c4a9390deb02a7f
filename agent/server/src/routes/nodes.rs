//! The nodes of a pool.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use offhost_api::queries::Paging;
use offhost_api::{Name, NodeState, Page};

use super::requests::Shared;
use crate::access::Principal;
use crate::agent::Agent;
use crate::{Result, overview};

/// Lists the nodes by name. An agent with no pool has none.
#[utoipa::path(get, path = "/v1/nodes", tag = "nodes", params(Paging), responses((status = OK, body = Page<NodeState>)))]
pub async fn list_nodes(
    _: Principal,
    State(agent): Shared,
    Query(page): Query<Paging>,
) -> Result<Json<Page<NodeState>>> {
    let mut nodes = overview::nodes(&agent).unwrap_or_default();
    nodes.retain(|node| node.name.as_str() > page.after());
    Ok(Json(Page::new(nodes, page.limit()?, |node| node.name.to_string())))
}

/// Gives a node no more runs, and moves its services elsewhere. Its jobs go on.
#[utoipa::path(post, path = "/v1/nodes/{name}/drain", tag = "nodes", params(("name" = Name, Path)), responses((status = NO_CONTENT, description = "It is draining")))]
pub async fn drain(
    who: Principal,
    State(agent): Shared,
    Path(name): Path<Name>,
) -> Result<StatusCode> {
    set_drained(&who, &agent, &name, true)
}

/// Lets a drained node take runs again.
#[utoipa::path(post, path = "/v1/nodes/{name}/resume", tag = "nodes", params(("name" = Name, Path)), responses((status = NO_CONTENT, description = "It takes runs")))]
pub async fn resume(
    who: Principal,
    State(agent): Shared,
    Path(name): Path<Name>,
) -> Result<StatusCode> {
    set_drained(&who, &agent, &name, false)
}

fn set_drained(
    who: &Principal,
    agent: &Agent,
    node: &Name,
    is_drained: bool,
) -> Result<StatusCode> {
    who.must_be(&[], "drain or resume nodes")?;
    let pool = agent.pool.as_ref().ok_or_else(|| {
        problem!(NotFound, "there is no node `{node}`, as the agent has no --nats")
    })?;
    pool.set_drained(node, is_drained).map(|()| StatusCode::NO_CONTENT)
}
