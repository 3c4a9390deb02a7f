//! The task of one service. It runs one instance after another, until the service is halted.

use std::sync::Arc;
use std::time::{Duration, Instant};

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
    tokio::select! {
        biased;
        () = halt_at_drain => {}
        () = run_instances(executor, service) => {}
    }
    drop(service.change(|state| state.reservation.take()));
    fail_requests(executor, service, &stopping()).await;
}

async fn run_instances(executor: &Arc<Executor>, service: &Service) {
    let mut back_off = FIRST_BACK_OFF;
    while !service.is_halted() {
        service.change(|state| state.phase = Phase::Queued);
        let born = Instant::now();
        match run_instance(executor, service).await {
            Ok(answered) if answered > 0 || born.elapsed() > LONGEST_BACK_OFF => {
                back_off = FIRST_BACK_OFF
            }
            Ok(_) => {}
            Err(problem) => {
                fail_requests(executor, service, &problem).await;
                service.change(|state| state.phase = Phase::Failed(problem));
            }
        }
        // No new instance starts for a visitor who is not waiting.
        service.halt_if_idle();
        let _ = tokio::time::timeout(back_off, service.unwanted()).await;
        back_off = LONGEST_BACK_OFF.min(2 * back_off);
    }
}

/// Returns the number of requests that it answered, or why it did not start.
async fn run_instance(executor: &Arc<Executor>, service: &Service) -> Result<u64> {
    let reserve =
        || executor.machine.admission.enter(service.lane(), executor.planner.need(&service.plan));
    let reservation = match service.change(|state| state.reservation.clone()) {
        Some(reservation) => reservation,
        None => tokio::select! {
            granted = reserve().wait() => Arc::new(granted?),
            () = service.unwanted() => return Err(stopping()),
        },
    };
    service.change(|state| state.reservation = Some(Arc::clone(&reservation)));
    instance::run(executor, service, &reservation).await
}

/// Fails the waiting requests, unless the agent is stopping and leaves them for the next one.
async fn fail_requests(executor: &Executor, service: &Service, problem: &Problem) {
    let is_open = || !executor.tasks.draining.is_cancelled();
    while let Some(request) =
        service.change(|state: &mut State| state.requests.pop_front_if(|_| is_open()))
    {
        let report = request.cut_short(problem);
        executor.runs.conclude(request, report).await;
    }
}
