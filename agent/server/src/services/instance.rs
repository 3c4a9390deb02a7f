//! One instance of a service: it starts, answers requests one by one, and ends.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use offhost_api::{Counters, Report, Run, Status};
use offhost_sandbox::ServiceListener;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::service::{Phase, Service, stopping};
use crate::Result;
use crate::admission::{Need, Reservation, Ticket};
use crate::executor::{Executor, Grant};
use crate::journal;
use crate::plans::presence_at_work;
use crate::runs::{Live, Runs};

/// How long a guest may take to exit once it is told that no more requests will come.
const EXIT_TIME: Duration = Duration::from_secs(2);
const LOOK_FOR_BETTER_PLACE_EVERY: Duration = Duration::from_secs(2);
/// How much of a failed instance's stderr its caller is shown.
const STDERR_TAIL_CHARACTERS: usize = 800;

enum Signal {
    Ready,
    Replied(u8, Counters),
}

/// The request that is waiting for its reply.
type ReplyTo = Arc<Mutex<Option<Arc<Live>>>>;

/// Passes what the worker says from the run's thread to the service's task.
struct Listener {
    runs: Arc<Runs>,
    reply_to: ReplyTo,
    /// An honest worker has at most two signals under way. Any more are dropped.
    signals: mpsc::Sender<Signal>,
}

impl ServiceListener for Listener {
    fn is_waiting(&self) {
        let _ = self.signals.try_send(Signal::Ready);
    }

    fn reply(
        &self,
        status: u8,
        counters: Counters,
        body: &mut dyn Read,
        length: u64,
    ) -> io::Result<()> {
        let request = self.reply_to.lock().clone();
        let request =
            request.ok_or_else(|| io::Error::other("no request is waiting for a reply"))?;
        self.runs.keep_reply(&request, body, length)?;
        self.reply_to.lock().take();
        let _ = self.signals.try_send(Signal::Replied(status, counters));
        Ok(())
    }
}

struct Instance<'a> {
    executor: &'a Executor,
    service: &'a Service,
    live: Arc<Live>,
    reservation: &'a Reservation,
    replica: usize,
    /// When it next looks for a node that has fewer replicas.
    look_around_at: Instant,
    /// Cancelled once its processes are gone.
    released: CancellationToken,
    reply_to: ReplyTo,
    signals: mpsc::Receiver<Signal>,
    /// Held whenever the guest is not waiting for a request, so that exclusive runs stay alone.
    turn: Option<Reservation>,
    answered: u64,
}

/// Returns the number of requests that it answered, or why it did not start.
pub async fn run(
    executor: &Arc<Executor>,
    service: &Service,
    replica: usize,
    reservation: &Arc<Reservation>,
) -> Result<u64> {
    executor.planner.check_again(service.plan.definition())?;
    let turn = tokio::select! {
        turn = ask_for_turn(executor, service, reservation).wait() => turn?,
        () = reservation.withdrawn.cancelled() => return Ok(0),
        () = service.unwanted() => return Err(stopping()),
    };
    service.set_phase(replica, Phase::Starting);
    let live = executor.runs.add_instance(&service.plan, &service.owner)?;
    let (reply_to, (sender, signals)) = (ReplyTo::default(), mpsc::channel(2));
    let listener = Listener {
        runs: Arc::clone(&executor.runs),
        reply_to: Arc::clone(&reply_to),
        signals: sender,
    };
    let released = CancellationToken::new();
    let lease = Arc::new((Arc::clone(reservation), released.clone().drop_guard()));
    executor.start_guest(
        Arc::clone(&live),
        Grant { node: reservation.node.clone(), devices: reservation.devices.clone(), lease },
        Some(Box::new(listener)),
    );
    let mut instance = Instance {
        executor,
        service,
        live,
        reservation,
        replica,
        look_around_at: Instant::now() + LOOK_FOR_BETTER_PLACE_EVERY,
        released,
        reply_to,
        signals,
        turn: Some(turn),
        answered: 0,
    };

    // A node times the start itself, as it first has to fetch and compile the module.
    let start_up_time = if reservation.node.is_some() { Duration::MAX } else { instance.timeout() };
    if !instance.await_ready(start_up_time).await {
        let (ended, stderr_tail) = instance.end().await;
        // Another node may do better.
        if ended.status == Status::Interrupted {
            return Ok(0);
        }
        let notes = [ended.notes, stderr_tail].concat().join("; ");
        return Err(match ended.exit_code {
            Some(code) => problem!(
                Unusable,
                "the service exited with status {code} before it asked for a request (run {}). {notes}",
                ended.id
            ),
            None => problem!(Unusable, "the service did not start (run {}): {notes}", ended.id),
        });
    }
    service.set_phase(replica, Phase::Serving);
    let unanswered = instance.serve().await;
    let answered = instance.answered;
    let (ended, stderr_tail) = instance.end().await;
    if let Some(request) = unanswered {
        let report = report_unanswered(&request, ended, stderr_tail);
        executor.runs.conclude(request, report).await;
    }
    Ok(answered)
}

fn ask_for_turn(executor: &Executor, service: &Service, reservation: &Reservation) -> Ticket {
    let presence = presence_at_work(service.plan.definition());
    let need = Need::turn(presence, reservation.node.clone(), &reservation.devices);
    executor.admission.enter(service.lane(), need)
}

/// The report of a request whose instance ended while working on it.
fn report_unanswered(request: &Live, instance: Run, stderr_tail: Vec<String>) -> Report {
    let mut report =
        request.cut_short(format!("the service ended without a reply (run {})", instance.id));
    if !request.stop.is_requested() {
        report.warnings = [instance.notes, stderr_tail].concat();
        if matches!(instance.status, Status::Trapped | Status::Interrupted) {
            report.status = instance.status;
        }
    }
    report
}

fn blocking_unless<T>(is_quick: bool, work: impl FnOnce() -> T) -> T {
    if is_quick { work() } else { tokio::task::block_in_place(work) }
}

impl Instance<'_> {
    /// The guest's next signal; `None` if it has ended or is about to.
    async fn signal(&mut self) -> Option<Signal> {
        tokio::select! {
            biased;
            signal = self.signals.recv() => signal,
            () = self.live.stop.requested() => None,
        }
    }

    fn timeout(&self) -> Duration {
        self.service.plan.definition().limits.timeout.0
    }

    /// Returns whether the guest asks for a request in time.
    async fn await_ready(&mut self, patience: Duration) -> bool {
        let signal = tokio::time::timeout(patience, self.signal()).await;
        let signal = signal.inspect_err(|_| self.live.stop.time_out(patience, "limits.timeout"));
        let is_ready = matches!(signal, Ok(Some(Signal::Ready)));
        self.turn.take_if(|_| is_ready);
        is_ready
    }

    /// Answers requests until the guest has to end. Returns the request that was left unanswered,
    /// if any.
    async fn serve(&mut self) -> Option<Arc<Live>> {
        loop {
            let request = self.take_request().await?;
            if !self.answer(&request).await {
                return Some(request);
            }
            if self.turn.is_some() && !self.await_ready(self.timeout()).await {
                return None;
            }
        }
    }

    async fn take_request(&mut self) -> Option<Arc<Live>> {
        let (executor, service, reservation) = (self.executor, self.service, self.reservation);
        let (replica, look_around_at) = (self.replica, &mut self.look_around_at);
        let better_place = async {
            loop {
                tokio::time::sleep_until((*look_around_at).into()).await;
                *look_around_at = Instant::now() + LOOK_FOR_BETTER_PLACE_EVERY;
                let need = executor.planner.need(&service.plan);
                if let Some(place) = reservation.better_place(service.lane(), &need) {
                    return place;
                }
            }
        };
        let may_move = reservation.node.is_some() && service.plan.definition().replicas > 1;
        let next = async {
            loop {
                let request = service.next_request().await?;
                tokio::select! {
                    biased;
                    () = service.halted() => {}
                    () = request.settled.cancelled() => {}
                    Ok(turn) = ask_for_turn(executor, service, reservation).wait() => if service.withdraw(request.id) {
                        return Some((request, turn));
                    },
                }
            }
        };
        let (request, turn) = tokio::select! {
            biased;
            _ = self.signals.recv() => None,
            () = self.live.stop.requested() => None,
            () = reservation.withdrawn.cancelled() => None,
            place = better_place, if may_move => {
                service.set_reservation(replica, Some(Arc::new(place)));
                None
            }
            next = next => next,
        }?;
        self.turn = Some(turn);
        Some(request)
    }

    /// Returns whether the request is finished. If not, the instance is ending.
    async fn answer(&mut self, request: &Arc<Live>) -> bool {
        // A held request needs no disk, and fits in a socket's buffer.
        let is_held = request.is_held();
        let begin = || -> Result<_> {
            let Reservation { node, devices, .. } = self.reservation;
            self.executor.runs.begin(request, node.clone(), devices, Some(self.live.id))?;
            Ok(request.open_stdin()?)
        };
        let body = match blocking_unless(is_held, begin) {
            Ok(body) => body,
            Err(problem) => {
                self.turn = None;
                self.executor.runs.conclude(Arc::clone(request), request.cut_short(problem)).await;
                return true;
            }
        };
        *self.reply_to.lock() = Some(Arc::clone(request));
        // If the worker does not take it, the request ends with the instance or at its deadline.
        let send = || self.live.link().send_request(request.record().arguments, body.as_ref());
        let _ = blocking_unless(is_held, send);

        let (start, timeout) = (Instant::now(), self.timeout());
        let signal = tokio::select! {
            biased;
            signal = self.signal() => signal,
            () = request.stop.requested() => None,
            () = tokio::time::sleep(timeout) => {
                request.stop.time_out(timeout, "limits.timeout");
                None
            }
        };
        let Some(Signal::Replied(status, counters)) = signal else {
            if let Some((status, message)) = request.stop.reason() {
                self.live.stop.request(*status, format!("run {}: {message}", request.id));
            }
            return false;
        };
        let duration_ns = start.elapsed().as_nanos() as u64;
        let report = Report {
            exit_code: Some(status),
            counters,
            duration_ns,
            ..Report::new(Status::Exited)
        };
        match request.is_held() {
            true => self.executor.runs.conclude_answered(Arc::clone(request), report),
            false => self.executor.runs.conclude(Arc::clone(request), report).await,
        }
        self.answered += 1;
        true
    }

    /// Waits for the guest's end, and returns its record with the end of its stderr.
    async fn end(self) -> (Run, Vec<String>) {
        let Self { live, released, reply_to, turn: _turn, .. } = self;
        reply_to.lock().take();
        live.link().end_requests();
        if tokio::time::timeout(EXIT_TIME, live.settled.cancelled()).await.is_err() {
            live.stop.request(Status::Cancelled, "it went on after its last request");
            live.settled.cancelled().await;
        }
        // Its successor may need its memory.
        let _ = tokio::time::timeout(EXIT_TIME, released.cancelled()).await;
        let ([_, stderr], is_cut) =
            journal::read_streams(&live.folder.0, 1 << 20).unwrap_or_default();
        let stderr = String::from_utf8_lossy(&stderr);
        let stderr = if is_cut { "" } else { stderr.trim() };
        let tail = &stderr
            [stderr.ceil_char_boundary(stderr.len().saturating_sub(STDERR_TAIL_CHARACTERS))..];
        (live.record(), tail.lines().map(str::to_owned).collect())
    }
}
