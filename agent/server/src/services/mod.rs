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

use crate::deployments::Plan;
use crate::model::{Name, Problem, RunId};
use crate::runs::Live;
use crate::{Agent, Result};

const VISITORS_LINGER: Duration = Duration::from_secs(600);
const FIRST_BACK_OFF: Duration = Duration::from_millis(100);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Services(Mutex<Vec<Arc<Service>>>);

impl Services {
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
        let start = start.wait_for(Option::is_some).await.ok().and_then(|start| start.clone());
        start.unwrap_or_else(|| Err(stopping()))
    }

    /// Ends it once it has answered the requests that it has.
    pub fn retire(&self) {
        self.change_demand(|demand| demand.linger = Duration::ZERO);
    }

    /// Ends it once it has answered the request that it is working on.
    pub fn halt(&self) {
        self.halted.cancel();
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
                        self.halt();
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
        self.demand(plan, &plan.deployment.owner(), Duration::MAX, |demand| {
            demand.linger = Duration::MAX
        })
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
            match instance::run(&self, &service).await {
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
                    service.halt();
                }
            });
            let _ = tokio::time::timeout(back_off, service.await_demand(false)).await;
            back_off = LONGEST_BACK_OFF.min(2 * back_off);
        }
        self.turn_away(&service, &stopping()).await;
        service.start.send_modify(|start| _ = start.get_or_insert(Err(stopping())));
        self.services.0.lock().retain(|other| !Arc::ptr_eq(other, &service));
        service.gone.cancel();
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
