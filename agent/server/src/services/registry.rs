//! Finds or starts the service that a deployment or a request needs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use offhost_api::Name;
use parking_lot::Mutex;

use super::service::{Demand, Phase, Service, State};
use super::task;
use crate::Result;
use crate::executor::Executor;
use crate::plans::Plan;
use crate::runs::Live;

pub const NO_ROOM: &str = "there is no room for one with these `limits.memory` and `limits.device_memory`: \
    a token's services may reserve half of the capacity that other tokens' services do not hold, on a \
    GPU and of a machine's --memory";

/// Only a stored request checks its owner's limits on results, and makes room. So one follows each
/// run of so many held ones.
const HOLDS_IN_A_ROW: u32 = 256;

pub struct Services {
    all: Mutex<Vec<Arc<Service>>>,
    executor: Arc<Executor>,
}

impl Services {
    pub fn new(executor: Arc<Executor>) -> Self {
        Self { all: Mutex::default(), executor }
    }

    pub fn of(&self, deployment: &Name) -> Vec<Arc<Service>> {
        let all = self.all.lock();
        all.iter().filter(|service| service.plan.deployment == *deployment).cloned().collect()
    }

    /// Retires the services of a deployment's other revisions.
    pub fn retire_all_but(&self, plan: &Plan) {
        let others = self.of(&plan.deployment).into_iter();
        others
            .filter(|it| it.plan.revision.number != plan.revision.number)
            .for_each(|it| it.retire());
    }

    /// Ends the services that run for an owner.
    pub fn halt_those_of(&self, owner: &Name) {
        let all = self.all.lock().clone();
        all.iter().filter(|service| service.owner == *owner).for_each(|service| service.halt());
    }

    /// Keeps the instances of a deployment's owner running until they are retired.
    pub fn keep(self: &Arc<Self>, plan: &Arc<Plan>) -> Arc<Service> {
        self.change_or_start(plan, &plan.deployment.owner(), |state| state.demand = Demand::Owned)
    }

    /// Refuses a request that would need an instance for which there is no room.
    pub fn check_visitor(&self, plan: &Plan, caller: &Name) -> Result<()> {
        let Executor { admission, planner, .. } = &*self.executor;
        let is_theirs = |service: &Arc<Service>| service.owner == *caller && !service.is_halted();
        require!(
            self.of(&plan.deployment).iter().any(is_theirs)
                || *caller == plan.deployment.owner()
                || admission.can_keep(caller, &planner.need(plan), 1, None),
            Conflict,
            "each token gets an instance of its own, and {NO_ROOM}"
        );
        Ok(())
    }

    /// Returns whether a caller's next request may be held in memory, and counts it if so.
    pub fn may_hold(&self, plan: &Arc<Plan>, caller: &Name) -> bool {
        let take_one = |left: u32| left.checked_sub(1);
        self.all.lock().iter().any(|service| {
            Arc::ptr_eq(&service.plan, plan)
                && service.owner == *caller
                && !service.is_halted()
                && service.holds_left.fetch_update(Relaxed, Relaxed, take_one).is_ok()
        })
    }

    /// Queues a request, and takes it out again if it is cancelled or the agent stops.
    pub fn send_request(self: &Arc<Self>, request: Arc<Live>) {
        let add = |state: &mut State| state.requests.push_back(Arc::clone(&request));
        let service = self.change_or_start(&request.plan, &request.lane.owner, add);
        if !request.is_held() {
            service.holds_left.store(HOLDS_IN_A_ROW, Relaxed);
        }
        let executor = Arc::clone(&self.executor);
        self.executor.tasks.tracker.spawn(async move {
            tokio::select! {
                biased;
                () = request.settled.cancelled() => {}
                () = executor.tasks.draining.cancelled() => if service.withdraw(request.id) {
                    let _ = executor.runs.move_to_disk(&request);
                    request.settle();
                },
                () = request.stop.requested() => if service.withdraw(request.id) {
                    executor.runs.conclude(Arc::clone(&request), request.cut_short("")).await;
                },
            }
        });
    }

    /// Changes an owner's service for a plan. If there is none that is not halted, it starts one.
    fn change_or_start(
        self: &Arc<Self>,
        plan: &Arc<Plan>,
        owner: &Name,
        change: impl Fn(&mut State),
    ) -> Arc<Service> {
        let mut all = self.all.lock();
        let is_meant = |service: &&Arc<Service>| {
            service.owner == *owner
                && service.plan.deployment == plan.deployment
                && service.plan.revision.number == plan.revision.number
        };
        if let Some(service) =
            all.iter().filter(is_meant).find(|it| it.change_unless_halted(&change))
        {
            return Arc::clone(service);
        }
        let service = Arc::new(Service::new(Arc::clone(plan), owner.clone()));
        service.change(change);
        all.push(Arc::clone(&service));
        self.executor.tasks.tracker.spawn(Arc::clone(self).run_and_remove(Arc::clone(&service)));
        service
    }

    async fn run_and_remove(self: Arc<Self>, service: Arc<Service>) {
        task::run(&self.executor, &service).await;
        self.all.lock().retain(|other| !Arc::ptr_eq(other, &service));
        service.change(|state| state.replicas.iter_mut().for_each(|it| it.phase = Phase::Gone));
    }
}
