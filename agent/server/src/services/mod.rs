//! Services: a queue of requests for each revision and owner, and a guest that is kept alive for it.
//!
//! An instance can remember what it is sent, so no two owners share one. That of the deployment's
//! owner always runs. Another's starts with their first request, and ends when they stop asking.

mod instance;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::admission::{Lane, Reservation};
use crate::deployments::Plan;
use crate::model::{Name, Problem, RunId};
use crate::runs::Live;
use crate::{Agent, Result};

pub const NO_ROOM: &str = "there is no room for one with these `limits.memory` and `limits.device_memory`: \
    a token's services may take half of what other services leave of a GPU and of the agent's --memory";

/// How long a deployment waits for runs to make room.
const ADMISSION_PATIENCE: Duration = Duration::from_secs(60);
const VISITORS_LINGER: Duration = Duration::from_secs(600);
const FIRST_BACK_OFF: Duration = Duration::from_millis(100);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Services(Mutex<Vec<Arc<Service>>>);

impl Services {
    /// Retires the services of a deployment's other revisions.
    pub fn retire_all_but(&self, plan: &Plan) {
        let others = self
            .of(&plan.deployment)
            .into_iter()
            .filter(|other| other.plan.revision.number != plan.revision.number);
        others.for_each(|other| other.retire());
    }

    /// Ends the services that run for an owner.
    pub fn halt_those_of(&self, owner: &Name) {
        let all = self.0.lock().clone();
        all.iter().filter(|service| service.owner == *owner).for_each(|service| service.halt());
    }

    pub fn of(&self, deployment: &Name) -> Vec<Arc<Service>> {
        self.0
            .lock()
            .iter()
            .filter(|service| service.plan.deployment == *deployment)
            .cloned()
            .collect()
    }
}

pub struct Service {
    pub plan: Arc<Plan>,
    owner: Name,
    demand: Mutex<Demand>,
    demand_changed: Notify,
    /// How the latest instance's start went; `None` while it is starting.
    start: watch::Sender<Option<Result<()>>>,
    /// Kept from one instance to the next.
    reservation: Mutex<Option<Arc<Reservation>>>,
    /// Cancelled once its first instance has left the queue.
    admitted: CancellationToken,
    halted: CancellationToken,
    /// Cancelled once its last instance has ended.
    pub gone: CancellationToken,
}

struct Demand {
    /// Whoever takes a request from here must finish it.
    requests: VecDeque<Arc<Live>>,
    /// How long an instance stays without a request.
    linger: Duration,
}

impl Service {
    /// Waits until an instance asks for requests, or fails to.
    pub async fn started(&self) -> Result<()> {
        let mut start = self.start.subscribe();
        let stuck = async {
            tokio::time::timeout(ADMISSION_PATIENCE, self.admitted.cancelled()).await.is_err()
        };
        tokio::select! {
            start = start.wait_for(Option::is_some) => start.ok().and_then(|start| start.clone()).unwrap_or_else(|| Err(stopping())),
            true = stuck => Err(problem!(Busy, "the memory or the devices that the service needs are taken by runs")),
        }
    }

    /// Ends it once it has answered the requests that it has.
    pub fn retire(&self) {
        self.change_demand(|demand| demand.linger = Duration::ZERO);
        self.hold(None);
    }

    /// Keeps a reservation if one is given, and tells admission whether that is there to stay.
    fn hold(&self, reservation: Option<&Arc<Reservation>>) {
        let mut held = self.reservation.lock();
        *held = reservation.cloned().or(held.take());
        let is_lasting = !self.halted.is_cancelled() && !self.demand.lock().linger.is_zero();
        held.as_ref().inspect(|held| held.set_lasting(is_lasting));
    }

    fn lane(&self) -> Lane {
        Lane { owner: self.owner.clone(), deployment: self.plan.deployment.clone() }
    }

    /// Ends it once it has answered the request that it is working on.
    pub fn halt(&self) {
        self.halted.cancel();
        self.hold(None);
    }

    /// Says whether the request was still waiting.
    fn withdraw(&self, id: RunId) -> bool {
        self.change_demand(|demand| {
            let position = demand.requests.iter().position(|request| request.id == id);
            position.and_then(|position| demand.requests.remove(position)).is_some()
        })
    }

    fn change_demand<T>(&self, change: impl FnOnce(&mut Demand) -> T) -> T {
        let result = change(&mut self.demand.lock());
        self.demand_changed.notify_one();
        result
    }

    /// Waits until it is halted, or has been without requests for as long as it lingers. With
    /// `takes_requests` it gives the first request instead, as soon as there is one.
    async fn await_demand(&self, takes_requests: bool) -> Option<Arc<Live>> {
        let idle_since = Instant::now();
        while !self.halted.is_cancelled() {
            let patience = {
                let demand = self.demand.lock();
                match demand.requests.front() {
                    Some(request) if takes_requests => return Some(Arc::clone(request)),
                    Some(_) => Duration::MAX,
                    // Under the lock, so that no request is added to a service that is ending.
                    None if idle_since.elapsed() >= demand.linger => {
                        self.halted.cancel();
                        break;
                    }
                    None => demand.linger.saturating_sub(idle_since.elapsed()),
                }
            };
            tokio::select! {
                () = self.demand_changed.notified() => {}
                () = self.halted.cancelled() => {}
                () = tokio::time::sleep(patience) => {}
            }
        }
        None
    }
}

fn stopping() -> Problem {
    problem!(Unavailable, "the service is stopping")
}

impl Agent {
    /// Has the instance of a deployment's own owner run until it is retired.
    pub fn keep_service(self: &Arc<Self>, plan: &Arc<Plan>) -> Arc<Service> {
        let service = self.demand(plan, &plan.deployment.owner(), Duration::MAX, |demand| {
            demand.linger = Duration::MAX
        });
        service.hold(None);
        service
    }

    /// Refuses a request that would need an instance for which there is no room.
    pub fn check_visitor(&self, plan: &Plan, caller: &Name) -> Result<()> {
        let has_one = self
            .services
            .of(&plan.deployment)
            .iter()
            .any(|service| service.owner == *caller && !service.halted.is_cancelled());
        require!(
            has_one
                || *caller == plan.deployment.owner()
                || self.admission.can_keep(caller, &self.need(plan), None),
            Conflict,
            "each token gets an instance of its own, and {NO_ROOM}"
        );
        Ok(())
    }

    /// Sees a queued request through.
    pub fn send_request(self: &Arc<Self>, request: Arc<Live>) {
        let add = |demand: &mut Demand| demand.requests.push_back(Arc::clone(&request));
        let service = self.demand(&request.plan, &request.lane.owner, VISITORS_LINGER, add);
        let agent = Arc::clone(self);
        self.tasks.spawn(async move {
            tokio::select! {
                biased;
                () = request.settled.cancelled() => {}
                () = agent.draining.cancelled() => if service.withdraw(request.id) {
                    request.settled.cancel();
                },
                () = request.stop.requested() => if service.withdraw(request.id) {
                    agent.conclude(Arc::clone(&request), request.cut_short("")).await;
                },
            }
        });
    }

    /// Changes the demand on a service, which is started with `linger` if there is none.
    fn demand(
        self: &Arc<Self>,
        plan: &Arc<Plan>,
        owner: &Name,
        linger: Duration,
        change: impl FnOnce(&mut Demand),
    ) -> Arc<Service> {
        let mut services = self.services.0.lock();
        let is_same = |other: &Plan| {
            other.deployment == plan.deployment && other.revision.number == plan.revision.number
        };
        for service in
            services.iter().filter(|service| service.owner == *owner && is_same(&service.plan))
        {
            let mut demand = service.demand.lock();
            if !service.halted.is_cancelled() {
                change(&mut demand);
                service.demand_changed.notify_one();
                return Arc::clone(service);
            }
        }
        let mut demand = Demand { requests: VecDeque::new(), linger };
        change(&mut demand);
        let service = Arc::new(Service {
            plan: Arc::clone(plan),
            owner: owner.clone(),
            demand: Mutex::new(demand),
            demand_changed: Notify::new(),
            start: watch::Sender::new(None),
            reservation: Mutex::default(),
            admitted: CancellationToken::new(),
            halted: self.draining.child_token(),
            gone: CancellationToken::new(),
        });
        services.push(Arc::clone(&service));
        self.tasks.spawn(Arc::clone(self).supervise(Arc::clone(&service)));
        service
    }

    /// Runs one instance after another, ever more slowly while none of them answers a request.
    async fn supervise(self: Arc<Self>, service: Arc<Service>) {
        let mut back_off = FIRST_BACK_OFF;
        while !service.halted.is_cancelled() {
            service.start.send_replace(None);
            let born = Instant::now();
            match self.run_instance(&service).await {
                Ok(answered) if answered > 0 || born.elapsed() > LONGEST_BACK_OFF => {
                    back_off = FIRST_BACK_OFF
                }
                Ok(_) => {}
                Err(problem) => {
                    self.turn_away(&service, &problem).await;
                    service.start.send_replace(Some(Err(problem)));
                }
            }
            // No instance is kept alive for a visitor who is not waiting.
            service.change_demand(|demand| {
                if demand.linger != Duration::MAX && demand.requests.is_empty() {
                    service.halted.cancel();
                }
            });
            let _ = tokio::time::timeout(back_off, service.await_demand(false)).await;
            back_off = LONGEST_BACK_OFF.min(2 * back_off);
        }
        service.reservation.lock().take();
        self.turn_away(&service, &stopping()).await;
        service.start.send_modify(|start| _ = start.get_or_insert(Err(stopping())));
        self.services.0.lock().retain(|other| !Arc::ptr_eq(other, &service));
        service.gone.cancel();
    }

    async fn run_instance(self: &Arc<Self>, service: &Service) -> Result<u64> {
        let held = service.reservation.lock().clone();
        let reservation = match held {
            Some(reservation) => reservation,
            None => tokio::select! {
                granted = self.admission.enter(service.lane(), self.need(&service.plan)).wait() => Arc::new(granted?),
                _ = service.await_demand(false) => return Err(stopping()),
            },
        };
        service.hold(Some(&reservation));
        instance::run(self, service, &reservation).await
    }

    /// Fails the waiting requests, unless they are left for the next agent.
    async fn turn_away(self: &Arc<Self>, service: &Service, problem: &Problem) {
        let take =
            |demand: &mut Demand| demand.requests.pop_front_if(|_| !self.draining.is_cancelled());
        while let Some(request) = service.change_demand(take) {
            let report = request.cut_short(problem);
            self.conclude(request, report).await;
        }
    }
}
