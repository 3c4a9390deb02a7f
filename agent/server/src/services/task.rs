//! The task of one service. For each replica it runs one instance after another,
//! until the service is halted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use offhost_api::Problem;

use super::instance;
use super::service::{Phase, Service, State, stopping};
use crate::Result;
use crate::executor::Executor;

/// The wait before a restart. It doubles, up to the longest, until an instance answers a request.
const FIRST_BACK_OFF: Duration = Duration::from_millis(100);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);

pub async fn run(executor: &Arc<Executor>, service: &Service) {
    let halt_at_drain = async {
        executor.tasks.draining.cancelled().await;
        service.halt();
        std::future::pending().await
    };
    let replicas = 0..service.change(|state| state.replicas.len());
    tokio::select! {
        biased;
        () = halt_at_drain => {}
        _ = join_all(replicas.map(|replica| run_instances(executor, service, replica))) => {}
    }
    fail_requests(executor, service, &stopping()).await;
}

async fn run_instances(executor: &Arc<Executor>, service: &Service, replica: usize) {
    let mut back_off = FIRST_BACK_OFF;
    while !service.is_halted() {
        service.set_phase(replica, Phase::Queued);
        let born = Instant::now();
        match run_instance(executor, service, replica).await {
            Ok(answered) if answered > 0 || born.elapsed() > LONGEST_BACK_OFF => {
                back_off = FIRST_BACK_OFF
            }
            Ok(_) => {}
            Err(problem) => {
                service.set_phase(replica, Phase::Failed(problem.clone()));
                fail_requests(executor, service, &problem).await;
            }
        }
        // No new instance starts for a visitor who is not waiting.
        service.halt_if_idle();
        let _ = tokio::time::timeout(back_off, service.unwanted()).await;
        back_off = LONGEST_BACK_OFF.min(2 * back_off);
    }
    service.set_phase(replica, Phase::Failed(stopping()));
    service.set_reservation(replica, None);
}

/// Returns the number of requests that it answered, or why it did not start.
async fn run_instance(executor: &Arc<Executor>, service: &Service, replica: usize) -> Result<u64> {
    let reserve = || executor.admission.enter(service.lane(), executor.planner.need(&service.plan));
    let kept = service.set_reservation(replica, None).filter(|it| !it.withdrawn.is_cancelled());
    let reservation = match kept {
        Some(reservation) => reservation,
        None => tokio::select! {
            granted = reserve().wait() => Arc::new(granted?),
            () = service.unwanted() => return Err(stopping()),
        },
    };
    service.set_reservation(replica, Some(Arc::clone(&reservation)));
    instance::run(executor, service, replica, &reservation).await
}

/// Fails the waiting requests, unless another replica may answer them, or the agent is stopping and
/// leaves them for the next one.
async fn fail_requests(executor: &Executor, service: &Service, problem: &Problem) {
    let take = |state: &mut State| {
        let has_hope = state.has(|phase| matches!(phase, Phase::Starting | Phase::Serving));
        state.requests.pop_front_if(|_| !has_hope && !executor.tasks.draining.is_cancelled())
    };
    while let Some(request) = service.change(take) {
        let report = request.cut_short(problem);
        executor.runs.conclude(request, report).await;
    }
}
