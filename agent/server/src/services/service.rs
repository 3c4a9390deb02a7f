//! The state of one service. Its task advances the phases, and others change the demand.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use offhost_api::{Name, Problem, RunId};
use tokio::sync::watch;

use crate::Result;
use crate::admission::{Lane, Reservation};
use crate::plans::Plan;
use crate::runs::Live;

/// How long a deployment waits for runs to make room.
const ADMISSION_PATIENCE: Duration = Duration::from_secs(60);
/// How long a visitor's instance stays without a request.
const VISITOR_IDLE_TIME: Duration = Duration::from_secs(600);

/// For how long the service is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Demand {
    /// Always, since it is that of the deployment's owner.
    Owned,
    /// For as long as its visitor keeps sending requests.
    Visited,
    /// Until it has answered the requests that it has.
    Retiring,
    /// Until it has answered the request that it is working on. It takes no more.
    Halted,
}

/// Where a replica stands.
#[derive(Clone, Default)]
pub enum Phase {
    /// An instance waits for memory and devices.
    #[default]
    Queued,
    /// An instance runs, and has not asked for a request yet.
    Starting,
    /// An instance has asked for a request.
    Serving,
    /// The latest instance did not start, for this reason.
    Failed(Problem),
    /// The last instance has ended.
    Gone,
}

/// A place for one instance at a time.
#[derive(Clone, Default)]
pub struct Replica {
    pub phase: Phase,
    /// It is kept from one instance to the next.
    pub reservation: Option<Arc<Reservation>>,
}

pub struct State {
    pub demand: Demand,
    pub replicas: Vec<Replica>,
    /// Whoever takes a request from here must finish it.
    pub requests: VecDeque<Arc<Live>>,
}

impl State {
    /// Whether its memory stays reserved indefinitely. If not, other runs may wait for it.
    fn is_lasting(&self) -> bool {
        matches!(self.demand, Demand::Owned | Demand::Visited)
    }

    pub fn has(&self, is_meant: impl Fn(&Phase) -> bool) -> bool {
        self.replicas.iter().any(|replica| is_meant(&replica.phase))
    }

    /// Whether all replicas have started, once that is settled.
    fn outcome(&self) -> Option<Result<()>> {
        let failure = self.replicas.iter().find_map(|replica| match &replica.phase {
            Phase::Failed(problem) => Some(Err(problem.clone())),
            Phase::Gone => Some(Err(stopping())),
            _ => None,
        });
        failure.or((!self.has(|phase| !matches!(phase, Phase::Serving))).then_some(Ok(())))
    }
}

pub struct Service {
    pub plan: Arc<Plan>,
    pub(super) owner: Name,
    /// How many more of its requests may be held in memory.
    pub(super) holds_left: AtomicU32,
    state: watch::Sender<State>,
}

pub(super) fn stopping() -> Problem {
    problem!(Unavailable, "the service is stopping")
}

impl Service {
    pub(super) fn new(plan: Arc<Plan>, owner: Name) -> Self {
        let count = if owner == plan.deployment.owner() { plan.definition().replicas } else { 1 };
        let replicas = vec![Replica::default(); count as usize];
        let state = State { demand: Demand::Visited, replicas, requests: VecDeque::new() };
        Self { plan, owner, holds_left: 0.into(), state: watch::Sender::new(state) }
    }

    /// Waits until every replica asks for requests, or one fails to.
    pub async fn started(&self) -> Result<()> {
        let is_queued = |state: &State| state.has(|phase| matches!(phase, Phase::Queued));
        let stuck = async {
            // A replica is queued again if its node is lost.
            loop {
                self.wait_until(is_queued).await;
                let admitted = self.wait_until(|state| !is_queued(state));
                if tokio::time::timeout(ADMISSION_PATIENCE, admitted).await.is_err() {
                    break;
                }
            }
        };
        tokio::select! {
            outcome = self.wait_for(State::outcome) => outcome,
            () = stuck => Err(problem!(Busy, "the memory or the devices that the service needs are taken by runs")),
        }
    }

    /// Waits until its last instance has ended.
    pub async fn gone(&self) {
        self.wait_until(|state| state.has(|phase| matches!(phase, Phase::Gone))).await;
    }

    /// Ends it once it has answered the requests that it has.
    pub fn retire(&self) {
        self.change_unless_halted(|state| state.demand = Demand::Retiring);
    }

    /// Ends it once it has answered the request that it is working on.
    pub fn halt(&self) {
        self.change(|state| state.demand = Demand::Halted);
    }

    pub(super) fn is_halted(&self) -> bool {
        self.state.borrow().demand == Demand::Halted
    }

    pub(super) async fn halted(&self) {
        self.wait_until(|state| state.demand == Demand::Halted).await;
    }

    pub(super) fn set_phase(&self, replica: usize, phase: Phase) {
        self.change(|state| state.replicas[replica].phase = phase);
    }

    /// Returns the replica's former reservation.
    pub(super) fn set_reservation(
        &self,
        replica: usize,
        reservation: Option<Arc<Reservation>>,
    ) -> Option<Arc<Reservation>> {
        self.change(|state| {
            reservation.iter().for_each(|it| it.set_lasting(state.is_lasting()));
            std::mem::replace(&mut state.replicas[replica].reservation, reservation)
        })
    }

    pub(super) fn lane(&self) -> Lane {
        Lane { owner: self.owner.clone(), deployment: self.plan.deployment.clone() }
    }

    /// Takes a request out of the queue. Returns whether it was still there.
    pub(super) fn withdraw(&self, id: RunId) -> bool {
        self.change(|state| {
            let position = state.requests.iter().position(|request| request.id == id);
            position.and_then(|position| state.requests.remove(position)).is_some()
        })
    }

    /// Waits for a request, and leaves it in the queue. Returns nothing once the service is halted.
    pub(super) async fn next_request(&self) -> Option<Arc<Live>> {
        let first = self.wait_for(|state| {
            state.requests.front().filter(|_| state.demand != Demand::Halted).cloned()
        });
        tokio::select! {
            biased;
            request = first => Some(request),
            () = self.unwanted() => None,
        }
    }

    /// Waits until the service is halted, and halts it if it stays idle for longer than its demand
    /// allows.
    pub(super) async fn unwanted(&self) {
        while !self.is_halted() {
            let is_over = |state: &State| match state.demand {
                Demand::Owned | Demand::Visited => false,
                Demand::Retiring => state.requests.is_empty(),
                Demand::Halted => true,
            };
            let _ = tokio::time::timeout(VISITOR_IDLE_TIME, self.wait_until(is_over)).await;
            self.halt_if_idle();
        }
    }

    /// This is one step, so that no request is added to a service that is ending.
    pub(super) fn halt_if_idle(&self) {
        self.change(|state| {
            if state.demand != Demand::Owned && state.requests.is_empty() {
                state.demand = Demand::Halted;
            }
        });
    }

    /// Returns whether it has made the change.
    pub(super) fn change_unless_halted(&self, change: impl FnOnce(&mut State)) -> bool {
        self.change(|state| (state.demand != Demand::Halted).then(|| change(state)).is_some())
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = None;
        self.state.send_modify(|state| {
            let was_lasting = state.is_lasting();
            result = Some(change(state));
            if state.is_lasting() != was_lasting {
                let reservations = state.replicas.iter().flat_map(|it| &it.reservation);
                reservations.for_each(|reservation| reservation.set_lasting(!was_lasting));
            }
        });
        result.expect("the closure was called")
    }

    async fn wait_until(&self, is_true: impl Fn(&State) -> bool) {
        self.wait_for(|state| is_true(state).then_some(())).await;
    }

    async fn wait_for<T>(&self, find: impl Fn(&State) -> Option<T>) -> T {
        let mut state = self.state.subscribe();
        loop {
            if let Some(found) = find(&state.borrow_and_update()) {
                return found;
            }
            // The sender is `self`'s, so it cannot have gone.
            let _ = state.changed().await;
        }
    }
}
