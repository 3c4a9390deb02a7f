//! Deploying, rolling back and undeploying. Each leaves the deployment as it was unless it succeeds.

use std::collections::BTreeMap;
use std::sync::Arc;

use offhost_api::{Definition, Deployed, Deployment, Kind, Name, Problem, Revision, RunKind};
use parking_lot::Mutex;

use crate::Result;
use crate::access::Tokens;
use crate::admission::Admission;
use crate::executor::{Executor, Workplace};
use crate::locks::Locks;
use crate::plans::{Plan, Planner};
use crate::runs::{Live, Runs};
use crate::services::{NO_ROOM, Service, Services};
use crate::storage::{Claim, Storage};
use crate::store::Store;
use crate::tasks::Tasks;

pub const REVOKED: &str = "cancelled, as its token was revoked";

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
    /// Held while a run is accepted, so that none slips past a pause or a revocation.
    pub accepting: Mutex<()>,
    /// By deployment.
    pub changing: Locks<Name>,
    /// By owner, so that deployments wait for a compiler without taking a thread each.
    pub compiling: Locks<Name>,
    pub services: Arc<Services>,
    pub executor: Arc<Executor>,
    pub runs: Arc<Runs>,
    pub planner: Arc<Planner>,
    pub admission: Arc<Admission>,
    pub tokens: Arc<Tokens>,
    pub storage: Arc<Storage>,
    pub tasks: Tasks,
}

pub fn unknown(name: &Name) -> Problem {
    problem!(NotFound, "there is no deployment `{name}`")
}

impl Deployments {
    /// Reads the current revision of each deployment.
    pub fn load(store: &Store) -> Result<BTreeMap<Name, Current>> {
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
        Ok(current)
    }

    pub fn get(&self, name: &Name) -> Result<Current> {
        self.current.lock().get(name).cloned().ok_or_else(|| unknown(name))
    }

    /// The first `count` deployments that `is_shown` picks, in order of name.
    pub fn list(&self, count: usize, is_shown: impl Fn(&Name) -> bool) -> Vec<Deployment> {
        let all = self.current.lock();
        let shown = all.iter().filter(|(name, _)| is_shown(name));
        shown.take(count).map(|(_, current)| current.deployment.clone()).collect()
    }

    pub fn count(&self, is_shown: impl Fn(&Name) -> bool) -> usize {
        self.current.lock().keys().filter(|name| is_shown(name)).count()
    }

    /// Cancels the runs of a token that was revoked, and stops its services.
    pub fn end_work_of(&self, owner: &Name) {
        let _accepting = tokio::task::block_in_place(|| self.accepting.lock());
        self.runs.cancel_all(REVOKED, |run| run.lane.owner == *owner);
        self.services.halt_those_of(owner);
    }

    /// `uploader` is who asks, which for an admin need not be the deployment's owner.
    pub async fn deploy(
        self: Arc<Self>,
        uploader: Name,
        name: Name,
        definition: Definition,
    ) -> Result<Deployed> {
        let (_changing, _kept) =
            (self.changing.lock(&name).await, self.storage.sweeping.read().await);
        let definition = self
            .tasks
            .blocking_on(&self.planner, move |planner| {
                planner.check_uploads(&uploader, &definition).map(|()| definition)
            })
            .await?;
        let current = self.get(&name).ok();
        let revision = match current.as_ref().map(|current| &current.plan.revision) {
            Some(revision) if revision.definition == definition => revision.clone(),
            before => {
                let latest = self.storage.store.latest_revision(&name)?;
                let previous = before.map(|revision| revision.number);
                Revision {
                    number: latest + 1,
                    previous,
                    created_at: offhost_api::now(),
                    definition,
                }
            }
        };
        let owner = name.owner();
        let owned =
            self.current.lock().values().filter(|other| other.deployment.owner == owner).count();
        require!(
            current.is_some() || owned < MAX_PER_OWNER,
            TooLarge,
            "an owner may have {MAX_PER_OWNER} deployments"
        );
        self.change_to(name, revision).await
    }

    pub async fn roll_back(self: Arc<Self>, name: Name, number: Option<u64>) -> Result<Deployed> {
        let (_changing, _kept) =
            (self.changing.lock(&name).await, self.storage.sweeping.read().await);
        let number = number.or(self.get(&name)?.plan.revision.previous);
        let number = number
            .ok_or_else(|| problem!(Conflict, "`{name}` has no revision before its current one"))?;
        let revision = self.storage.store.revision(&name, number)?;
        let revision = revision
            .ok_or_else(|| problem!(NotFound, "no revision {number} of `{name}` is kept"))?;
        self.change_to(name, revision).await
    }

    /// Cancels its unfinished runs. The finished ones stay.
    pub async fn undeploy(self: Arc<Self>, name: Name) -> Result<Deployment> {
        // A deploy that waits for its service to start holds the lock.
        self.halt_runs_of(&name, |kind| kind == RunKind::Instance);
        let _changing = self.changing.lock(&name).await;
        let Current { deployment, .. } = self.get(&name)?;
        self.set_paused(&name, true);
        let services = self.services.of(&name);
        let runs = self.halt_runs_of(&name, |_| true);
        for run in runs {
            run.settled.cancelled().await;
        }
        for service in services {
            service.gone().await;
        }

        let doomed = name.clone();
        self.tasks
            .blocking_on(&self.storage, move |storage| storage.store.remove_deployment(&doomed))
            .await
            .inspect_err(|_| self.resume(&name))?;
        self.current.lock().remove(&name);
        self.runs.metrics.forget(&name);
        tracing::info!(deployment = %name, "undeployed");
        Ok(deployment)
    }

    fn halt_runs_of(&self, name: &Name, of_kind: impl Fn(RunKind) -> bool) -> Vec<Arc<Live>> {
        self.services.of(name).iter().for_each(|service| service.halt());
        let is_meant = |run: &Live| run.plan.deployment == *name && of_kind(run.state().0);
        self.runs.cancel_all("cancelled, as it was undeployed", is_meant)
    }

    /// Once this returns, no run is being accepted that has not seen it.
    fn set_paused(&self, name: &Name, is_paused: bool) {
        let _accepting = tokio::task::block_in_place(|| self.accepting.lock());
        if let Some(current) = self.current.lock().get_mut(name) {
            current.is_paused = is_paused;
        }
    }

    /// Lets a deployment take invocations, with its service running if it is one and its owner's
    /// token is not revoked.
    pub fn resume(&self, name: &Name) {
        self.set_paused(name, false);
        if let Ok(Current { plan, .. }) = self.get(name)
            && plan.definition().kind == Kind::Service
            && self.tokens.has(&name.owner())
        {
            self.services.keep(&plan);
        }
    }

    async fn change_to(self: &Arc<Self>, name: Name, revision: Revision) -> Result<Deployed> {
        self.tasks.check_open()?;
        self.planner.check_definition(&revision.definition)?;
        self.planner.check_machines(&revision.definition)?;
        if let Ok(Current { deployment, plan, .. }) = self.get(&name)
            && plan.revision.number == revision.number
        {
            if plan.definition().kind == Kind::Service {
                self.services.keep(&plan).started().await?;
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
        let _own_turn = self.compiling.lock(&plan.deployment.owner()).await;
        let plan = Arc::clone(plan);
        self.tasks.blocking_on(&self.planner, move |planner| planner.prepare(&plan)).await
    }

    /// The old revision goes on answering while the new one starts, unless only one of them fits.
    async fn start_beside_or_instead(self: &Arc<Self>, plan: &Arc<Plan>) -> Result<Arc<Service>> {
        let name = &plan.deployment;
        let (owner, need) = (name.owner(), self.planner.need(plan));
        let replicas = plan.definition().replicas as usize;
        let can_keep = |count| self.admission.can_keep(&owner, &need, count, Some(name));
        require!(
            self.admission.has_machine_in_service(),
            Conflict,
            "a service needs a node that is not drained, and the pool has none"
        );
        require!(can_keep(1), at "limits", Conflict, "a service needs an instance, and {NO_ROOM}");
        require!(can_keep(replicas), at "replicas", Conflict, "each is an instance, and for the last {NO_ROOM}");
        if !self.admission.fit_beside_services(&need, replicas) {
            self.set_paused(name, true);
            let old = self.services.of(name);
            old.iter().for_each(|service| service.retire());
            for service in old {
                service.gone().await;
            }
        }
        Ok(self.services.keep(plan))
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
            updated_at: offhost_api::now(),
        };
        let current =
            Current { deployment: deployment.clone(), plan: Arc::clone(plan), is_paused: false };
        self.tasks
            .blocking_on(self, move |this| {
                this.storage.store.set_deployment(
                    &current.deployment,
                    &current.plan.revision,
                    claim.bytes(),
                )?;
                // A run that is being accepted for the old revision must be queued before that retires.
                let _accepting = this.accepting.lock();
                this.current.lock().insert(current.deployment.name.clone(), current);
                Ok(())
            })
            .await?;
        self.services.retire_all_but(plan);
        if let Workplace::Own(runner) = &self.executor.workplace {
            runner.spares.refill(plan);
        }
        tracing::info!(deployment = %name, revision = number, "deployed");
        Ok(deployment)
    }
}
