//! Deployments. A change is a task of its own, so that it is not cut off with its caller.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::Response;

use super::requests::Body;
use super::requests::Shared;
use crate::Result;
use crate::access::Principal;
use offhost_api::queries::Paging;
use offhost_api::{Definition, Deployed, Deployment, Name, Page, Revision, Role, Rollback};

/// Lists deployments by name.
#[utoipa::path(get, path = "/v1/deployments", tag = "deployments", params(Paging), responses((status = OK, body = Page<Deployment>)))]
pub async fn list_deployments(
    who: Principal,
    State(agent): Shared,
    Query(page): Query<Paging>,
) -> Result<Response> {
    who.answer(&agent, move |agent, who| {
        let (limit, is_shown) = (page.limit()?, |name: &Name| {
            name.as_str() > page.after() && who.sees_deployment(name)
        });
        let items = agent.deployments.list(limit + 1, is_shown);
        Ok(Page::new(items, limit, |deployment| deployment.name.to_string()))
    })
    .await
}

/// Describes a deployment.
#[utoipa::path(get, path = "/v1/deployments/{name}", tag = "deployments", params(("name" = Name, Path)), responses((status = OK, body = Deployment)))]
pub async fn get_deployment(
    who: Principal,
    State(agent): Shared,
    Path(name): Path<Name>,
) -> Result<Json<Deployment>> {
    Ok(Json(agent.deployments.get(&who.deployment(name)?)?.deployment))
}

/// Makes a deployment run this definition. It returns once the module has compiled and a service has started.
#[utoipa::path(
    put, path = "/v1/deployments/{name}", tag = "deployments", params(("name" = Name, Path)),
    request_body = Definition, responses((status = OK, body = Deployed))
)]
pub async fn deploy(
    who: Principal,
    State(agent): Shared,
    Path(name): Path<Name>,
    Body(definition, _permit): Body<Definition>,
) -> Result<Json<Deployed>> {
    who.must_be(&[Role::Deploy], "deploy")?;
    let name = who.full_name(name);
    require!(who.sees_deployment(&name), at "name", Forbidden, "`{name}` is under another's name");
    agent
        .tasks
        .to_completion(Arc::clone(&agent.deployments).deploy(who.name().clone(), name, definition))
        .await
        .map(Json)
}

/// Removes a deployment, and cancels its unfinished runs.
#[utoipa::path(delete, path = "/v1/deployments/{name}", tag = "deployments", params(("name" = Name, Path)), responses((status = OK, body = Deployment)))]
pub async fn undeploy(
    who: Principal,
    State(agent): Shared,
    Path(name): Path<Name>,
) -> Result<Json<Deployment>> {
    who.must_be(&[Role::Deploy], "undeploy")?;
    agent.tasks.check_open()?;
    agent
        .tasks
        .to_completion(Arc::clone(&agent.deployments).undeploy(who.deployment(name)?))
        .await
        .map(Json)
}

/// Lists a deployment's revisions, the newest first.
#[utoipa::path(
    get, path = "/v1/deployments/{name}/revisions", tag = "deployments", params(("name" = Name, Path), Paging),
    responses((status = OK, body = Page<Revision>))
)]
pub async fn list_revisions(
    who: Principal,
    State(agent): Shared,
    Path(name): Path<Name>,
    Query(page): Query<Paging>,
) -> Result<Response> {
    who.must_be_or_stand_for(&[Role::View, Role::Deploy], "read definitions")?;
    let name = agent.deployments.get(&who.deployment(name)?)?.deployment.name;
    who.answer(&agent, move |agent, who| {
        let mut page = agent.storage.store.revisions(&name, page.below()?, page.limit()?)?;
        // A variable may hold a secret, so only those who could have set it see its value.
        if who.must_be(&[Role::Deploy], "read environments").is_err() {
            for revision in &mut page.items {
                revision.definition.environment.values_mut().for_each(String::clear);
            }
        }
        Ok(page)
    })
    .await
}

/// Returns a deployment to the revision before, or to a given one.
#[utoipa::path(
    post, path = "/v1/deployments/{name}/rollback", tag = "deployments", params(("name" = Name, Path)),
    request_body(content = Option<Rollback>), responses((status = OK, body = Deployed))
)]
pub async fn roll_back(
    who: Principal,
    State(agent): Shared,
    Path(name): Path<Name>,
    Body(to, _): Body<Rollback>,
) -> Result<Json<Deployed>> {
    who.must_be(&[Role::Deploy], "roll back")?;
    agent
        .tasks
        .to_completion(Arc::clone(&agent.deployments).roll_back(who.deployment(name)?, to.revision))
        .await
        .map(Json)
}
