//! One life of a service's guest: it starts, answers requests one by one, and ends.

use std::io;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use offhost_device::DeviceId;
use offhost_sandbox::{Counters, Report, Request, Requests, RunStatus, Stream};
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use super::{Service, stopping};
use crate::admission::{Need, Reservation, Ticket};
use crate::journal::{self, Journal};
use crate::model::{Run, Status};
use crate::runs::{Grant, Live};
use crate::{Agent, Result};

/// How long a guest may take to exit once it is told that no more requests will come.
const FAREWELL: Duration = Duration::from_secs(2);
/// How much of a failed instance's stderr its caller is shown.
const LAST_WORDS_CHARACTERS: usize = 800;

enum Signal {
    Ready,
    Replied(u8, Counters),
}

/// The guest's end of the conversation.
struct Mailbox {
    requests: Mutex<mpsc::Receiver<(Request, Arc<Journal>)>>,
    reply_to: Mutex<Option<Arc<Journal>>>,
    signals: UnboundedSender<Signal>,
}

impl Requests for Mailbox {
    fn next(&self) -> Option<Request> {
        self.signals.send(Signal::Ready).ok()?;
        let (request, journal) = self.requests.lock().recv().ok()?;
        *self.reply_to.lock() = Some(journal);
        Some(request)
    }

    fn reply(&self, status: u8, bytes: &[u8], used: Counters) -> io::Result<()> {
        let mut reply_to = self.reply_to.lock();
        reply_to.iter().try_for_each(|journal| journal.append(Stream::Out, bytes))?;
        *reply_to = None;
        let _ = self.signals.send(Signal::Replied(status, used));
        Ok(())
    }
}

/// The agent's end.
struct Instance<'a> {
    agent: &'a Arc<Agent>,
    service: &'a Service,
    live: Arc<Live>,
    devices: Vec<DeviceId>,
    /// Cancelled once its device processes are gone.
    released: CancellationToken,
    requests: mpsc::Sender<(Request, Arc<Journal>)>,
    signals: UnboundedReceiver<Signal>,
    /// Held whenever the guest is not waiting for a request, so that exclusive runs stay alone.
    turn: Option<Reservation>,
    answered: u64,
}

/// Gives the number of requests that it answered, or why it did not start.
pub async fn run(
    agent: &Arc<Agent>,
    service: &Service,
    reservation: &Arc<Reservation>,
) -> Result<u64> {
    agent.check_definition(service.plan.definition())?;
    let devices = reservation.devices.clone();
    let turn = tokio::select! {
        turn = ask_for_turn(agent, service, &devices).wait() => turn?,
        _ = service.await_demand(false) => return Err(stopping()),
    };
    service.admitted.cancel();
    let live = agent.add_instance(&service.plan, &service.owner)?;
    let ((requests, inbox), (outbox, signals)) = (mpsc::channel(), unbounded_channel());
    let mailbox =
        Mailbox { requests: Mutex::new(inbox), reply_to: Mutex::default(), signals: outbox };
    let released = CancellationToken::new();
    let lease = Arc::new((Arc::clone(reservation), released.clone().drop_guard()));
    agent.start_guest(
        Arc::clone(&live),
        Grant { devices: devices.clone(), lease },
        Some(Arc::new(mailbox)),
    );
    let mut instance = Instance {
        agent,
        service,
        live,
        devices,
        released,
        requests,
        signals,
        turn: Some(turn),
        answered: 0,
    };

    if !instance.await_ready().await {
        let (ended, last_words) = instance.end().await;
        let notes = [ended.notes, last_words].concat().join("; ");
        return Err(match ended.exit_code {
            Some(code) => problem!(
                Unusable,
                "the service exited with status {code} before it asked for a request (run {}). {notes}",
                ended.id
            ),
            None => problem!(Unusable, "the service did not start (run {}): {notes}", ended.id),
        });
    }
    service.start.send_replace(Some(Ok(())));
    let unanswered = instance.serve().await;
    let answered = instance.answered;
    let (ended, last_words) = instance.end().await;
    if let Some(request) = unanswered {
        let report = blame(&request, ended, last_words);
        agent.conclude(request, report).await;
    }
    Ok(answered)
}

fn ask_for_turn(agent: &Agent, service: &Service, devices: &[DeviceId]) -> Ticket {
    let (devices, presence) = (
        devices.iter().map(|&id| id.into()).collect(),
        service.plan.definition().presence_at_work(),
    );
    agent
        .admission
        .enter(service.lane(), Need { runs: 0, memory: 0, device_memory: 0, devices, presence })
}

/// The report of a request whose instance ended over it.
fn blame(request: &Live, instance: Run, last_words: Vec<String>) -> Report {
    let mut report =
        request.cut_short(format!("the service ended without a reply (run {})", instance.id));
    if !request.stop.is_requested() {
        report.warnings = [instance.notes, last_words].concat();
        report.status = match instance.status {
            Status::Trapped => RunStatus::Trapped,
            Status::Interrupted => RunStatus::Interrupted,
            _ => RunStatus::Failed,
        };
    }
    report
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

    /// Says whether the guest asks for a request in time.
    async fn await_ready(&mut self) -> bool {
        let signal = tokio::time::timeout(self.timeout(), self.signal()).await;
        let signal =
            signal.inspect_err(|_| self.live.stop.time_out(self.timeout(), "limits.timeout"));
        let is_ready = matches!(signal, Ok(Some(Signal::Ready)));
        self.turn.take_if(|_| is_ready);
        is_ready
    }

    /// Answers requests until the guest is to end. It gives the one that went unanswered.
    async fn serve(&mut self) -> Option<Arc<Live>> {
        loop {
            let request = self.take_request().await?;
            if !self.answer(&request).await {
                return Some(request);
            }
            if self.turn.is_some() && !self.await_ready().await {
                return None;
            }
        }
    }

    async fn take_request(&mut self) -> Option<Arc<Live>> {
        let (agent, service, devices) = (self.agent, self.service, self.devices.clone());
        let next = async {
            loop {
                let request = service.await_demand(true).await?;
                tokio::select! {
                    biased;
                    () = service.halted.cancelled() => {}
                    () = request.settled.cancelled() => {}
                    Ok(turn) = ask_for_turn(agent, service, &devices).wait() => if service.withdraw(request.id) {
                        return Some((request, turn));
                    },
                }
            }
        };
        let (request, turn) = tokio::select! {
            biased;
            _ = self.signal() => None,
            next = next => next,
        }?;
        self.turn = Some(turn);
        Some(request)
    }

    /// Says whether the request is finished. If not, the instance is ending.
    async fn answer(&mut self, request: &Arc<Live>) -> bool {
        let begin = || -> Result<_> {
            self.agent.begin(request, &self.devices, Some(self.live.id))?;
            Ok(request.stdin().read_body()?)
        };
        let body = match tokio::task::block_in_place(begin) {
            Ok(body) => body,
            Err(problem) => {
                self.turn = None;
                self.agent.conclude(Arc::clone(request), request.cut_short(problem)).await;
                return true;
            }
        };
        let _ = self.requests.send((
            Request { arguments: request.record().arguments, body },
            Arc::clone(&request.journal),
        ));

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
            ..Report::new(RunStatus::Exited)
        };
        self.agent.conclude(Arc::clone(request), report).await;
        self.answered += 1;
        true
    }

    /// Waits for the guest's end, and gives its record with the end of its stderr.
    async fn end(self) -> (Run, Vec<String>) {
        let Self { live, released, requests, signals, turn: _turn, .. } = self;
        drop((requests, signals));
        if tokio::time::timeout(FAREWELL, live.settled.cancelled()).await.is_err() {
            live.stop.request(RunStatus::Cancelled, "it went on after its last request");
            live.settled.cancelled().await;
        }
        // Its successor may need its memory.
        let _ = tokio::time::timeout(FAREWELL, released.cancelled()).await;
        let ([_, stderr], is_cut) =
            journal::read_streams(&live.folder.0, 1 << 20).unwrap_or_default();
        let stderr = String::from_utf8_lossy(&stderr);
        let stderr = if is_cut { "" } else { stderr.trim() };
        let tail = &stderr
            [stderr.ceil_char_boundary(stderr.len().saturating_sub(LAST_WORDS_CHARACTERS))..];
        (live.record(), tail.lines().map(str::to_owned).collect())
    }
}
