//! Deploying, rolling back and undeploying. Each leaves the deployment as it was unless it succeeds.

mod compilers;
mod placement;
mod plan;

use std::collections::BTreeMap;
use std::sync::Arc;

use compilers::Compilers;
use parking_lot::Mutex;
pub use plan::{Plan, check_texts};

use crate::blobs::Claim;
use crate::locks::Locks;
use crate::model::{
    self, Definition, Deployed, Deployment, Kind, Name, Problem, Revision, RunKind,
};
use crate::runs::Live;
use crate::services::{NO_ROOM, Service};
use crate::store::Store;
use crate::{Agent, Result};

const MAX_PER_OWNER: usize = 1000;

#[derive(Clone)]
pub struct Current {
    pub deployment: Deployment,
    pub plan: Arc<Plan>,
    /// It takes no invocations while its runs are being ended.
    pub is_paused: bool,
}

pub struct Deployments {
    pub current: Mutex<BTreeMap<Name, Current>>,
    /// By deployment.
    changing: Locks,
    /// By owner, so that deployments wait for a compiler without taking a thread each.
    compiling: Locks,
    compilers: Compilers,
}

pub fn unknown(name: &Name) -> Problem {
    problem!(NotFound, "there is no deployment `{name}`")
}

impl Deployments {
    pub fn load(store: &Store) -> Result<Self> {
        let mut current = BTreeMap::new();
        for deployment in store.deployments()? {
            let name = deployment.name.clone();
            let Some(revision) = store.revision(&name, deployment.revision)? else {
                tracing::error!(deployment = %name, "its revision is damaged; deploy it again");
                continue;
            };
            current.insert(
                name.clone(),
                Current { deployment, plan: Plan::new(name, revision), is_paused: false },
            );
        }
        let (changing, compiling, compilers) = Default::default();
        Ok(Self { current: Mutex::new(current), changing, compiling, compilers })
    }

    pub fn get(&self, name: &Name) -> Result<Current> {
        self.current.lock().get(name).cloned().ok_or_else(|| unknown(name))
    }
}

impl Agent {
    /// `uploader` is who asks, which for an admin need not be the deployment's owner.
    pub async fn deploy(
        self: Arc<Self>,
        uploader: Name,
        name: Name,
        definition: Definition,
    ) -> Result<Deployed> {
        let (_changing, _kept) =
            (self.deployments.changing.lock(&name).await, self.sweeping.read().await);
        let definition = self
            .blocking(move |agent| agent.check_uploads(&uploader, &definition).map(|()| definition))
            .await?;
        let current = self.deployments.get(&name).ok();
        let revision = match current.as_ref().map(|current| &current.plan.revision) {
            Some(revision) if revision.definition == definition => revision.clone(),
            before => {
                let latest = self.store.latest_revision(&name)?;
                let previous = before.map(|revision| revision.number);
                Revision { number: latest + 1, previous, created_at: model::now(), definition }
            }
        };
        let owner = name.owner();
        let owned = self
            .deployments
            .current
            .lock()
            .values()
            .filter(|other| other.deployment.owner == owner)
            .count();
        require!(
            current.is_some() || owned < MAX_PER_OWNER,
            TooLarge,
            "an owner may have {MAX_PER_OWNER} deployments"
        );
        self.change_to(name, revision).await
    }

    pub async fn roll_back(self: Arc<Self>, name: Name, number: Option<u64>) -> Result<Deployed> {
        let (_changing, _kept) =
            (self.deployments.changing.lock(&name).await, self.sweeping.read().await);
        let number = number.or(self.deployments.get(&name)?.plan.revision.previous);
        let number = number
            .ok_or_else(|| problem!(Conflict, "`{name}` has no revision before its current one"))?;
        let revision = self.store.revision(&name, number)?;
        let revision = revision
            .ok_or_else(|| problem!(NotFound, "no revision {number} of `{name}` is kept"))?;
        self.change_to(name, revision).await
    }

    /// Cancels its unfinished runs. The finished ones stay.
    pub async fn undeploy(self: Arc<Self>, name: Name) -> Result<Deployment> {
        // A deploy that waits for its service to start holds the lock.
        self.halt_runs_of(&name, |kind| kind == RunKind::Instance);
        let _changing = self.deployments.changing.lock(&name).await;
        let Current { deployment, .. } = self.deployments.get(&name)?;
        self.set_paused(&name, true);
        let services = self.services.of(&name);
        let runs = self.halt_runs_of(&name, |_| true);
        for run in runs {
            run.settled.cancelled().await;
        }
        for service in services {
            service.gone.cancelled().await;
        }

        let doomed = name.clone();
        self.blocking(move |agent| agent.store.remove_deployment(&doomed))
            .await
            .inspect_err(|_| self.resume(&name))?;
        self.deployments.current.lock().remove(&name);
        self.metrics.forget(&name);
        tracing::info!(deployment = %name, "undeployed");
        Ok(deployment)
    }

    fn halt_runs_of(&self, name: &Name, of_kind: impl Fn(RunKind) -> bool) -> Vec<Arc<Live>> {
        self.services.of(name).iter().for_each(|service| service.halt());
        let is_meant = |run: &Live| run.plan.deployment == *name && of_kind(run.state().0);
        self.cancel_runs("cancelled, as it was undeployed", is_meant)
    }

    /// Once this returns, no run is being accepted that has not seen it.
    fn set_paused(&self, name: &Name, is_paused: bool) {
        let _accepting = tokio::task::block_in_place(|| self.accepting.lock());
        if let Some(current) = self.deployments.current.lock().get_mut(name) {
            current.is_paused = is_paused;
        }
    }

    /// Lets a deployment take invocations, with its service running if it is one and its owner's
    /// token is not revoked.
    pub fn resume(self: &Arc<Self>, name: &Name) {
        self.set_paused(name, false);
        if let Ok(Current { plan, .. }) = self.deployments.get(name)
            && plan.definition().kind == Kind::Service
            && self.tokens.has(&name.owner())
        {
            self.keep_service(&plan);
        }
    }

    async fn change_to(self: &Arc<Self>, name: Name, revision: Revision) -> Result<Deployed> {
        self.check_open()?;
        self.check_definition(&revision.definition)?;
        if let Ok(Current { deployment, plan, .. }) = self.deployments.get(&name)
            && plan.revision.number == revision.number
        {
            if plan.definition().kind == Kind::Service {
                self.keep_service(&plan).started().await?;
            }
            return Ok(Deployed { deployment, changed: false });
        }

        let plan = Plan::new(name.clone(), revision);
        let had_token = self.tokens.has(&name.owner());
        let claim = self.compile(&plan).await?;
        let service = match plan.definition().kind {
            Kind::Service => Some(self.start_beside_or_instead(&plan).await?),
            Kind::Job => None,
        };
        let committed = self.commit(&plan, service.as_deref(), claim).await;
        if had_token && !self.tokens.has(&name.owner()) {
            self.end_work_of(&name.owner());
        }
        if committed.is_err() {
            service.inspect(|service| service.halt());
            self.resume(&name);
        }
        Ok(Deployed { deployment: committed?, changed: true })
    }

    async fn compile(self: &Arc<Self>, plan: &Arc<Plan>) -> Result<Claim> {
        let _own_turn = self.deployments.compiling.lock(&plan.deployment.owner()).await;
        let plan = Arc::clone(plan);
        self.blocking(move |agent| agent.prepare(&plan)).await
    }

    /// The old revision goes on answering while the new one starts, unless only one of them fits.
    async fn start_beside_or_instead(self: &Arc<Self>, plan: &Arc<Plan>) -> Result<Arc<Service>> {
        let name = &plan.deployment;
        let (owner, need) = (name.owner(), self.need(plan));
        require!(self.admission.can_keep(&owner, &need, Some(name)), at "limits", Conflict, "a service needs an instance, and {NO_ROOM}");
        if !self.admission.can_admit(&need) {
            self.set_paused(name, true);
            let old = self.services.of(name);
            old.iter().for_each(|service| service.retire());
            for service in old {
                service.gone.cancelled().await;
            }
        }
        Ok(self.keep_service(plan))
    }

    async fn commit(
        self: &Arc<Self>,
        plan: &Arc<Plan>,
        service: Option<&Service>,
        claim: Claim,
    ) -> Result<Deployment> {
        if let Some(service) = service {
            service.started().await?;
        }
        let (name, Revision { number, definition, .. }) = (&plan.deployment, &plan.revision);
        let deployment = Deployment {
            name: name.clone(),
            owner: name.owner(),
            kind: definition.kind,
            revision: *number,
            module: definition.module.clone(),
            updated_at: model::now(),
        };
        let current =
            Current { deployment: deployment.clone(), plan: Arc::clone(plan), is_paused: false };
        self.blocking(move |agent| {
            agent.store.set_deployment(
                &current.deployment,
                &current.plan.revision,
                claim.bytes(),
            )?;
            // A run that is being accepted for the old revision must be queued before that retires.
            let _accepting = agent.accepting.lock();
            agent.deployments.current.lock().insert(current.deployment.name.clone(), current);
            Ok(())
        })
        .await?;
        self.services.retire_all_but(plan);
        tracing::info!(deployment = %name, revision = number, "deployed");
        Ok(deployment)
    }
}
