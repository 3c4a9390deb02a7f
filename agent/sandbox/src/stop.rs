//! Ends a run from outside, whether it computes, sleeps or waits for a device.

use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use wasmtime::Engine;

use crate::{Observer, RunStatus};

/// A guest that reads the epoch just as it changes would miss a single interruption.
const INTERRUPT_EVERY: Duration = Duration::from_millis(5);

/// The switch that ends one run. Its clones are the same switch.
#[derive(Clone, Default)]
pub struct Stop(Arc<Switch>);

#[derive(Default)]
struct Switch {
    reason: OnceLock<(RunStatus, String)>,
    sleepers: Notify,
    watchdog: OnceLock<mpsc::Sender<Signal>>,
}

enum Signal {
    Requested,
    Idle(bool),
    RunEnded,
}

impl Stop {
    /// Ends the run with this status and message, unless it is ending already.
    pub fn request(&self, status: RunStatus, message: impl Into<String>) {
        if self.0.reason.set((status, message.into())).is_ok() {
            self.0.sleepers.notify_waiters();
            self.signal(Signal::Requested);
        }
    }

    /// Ends the run as cancelled.
    pub fn cancel(&self) {
        self.request(RunStatus::Cancelled, "cancelled");
    }

    /// Ends the run as timed out. `setting` is what the user calls the limit.
    pub fn time_out(&self, after: Duration, setting: &str) {
        let after = humantime::format_duration(after);
        self.request(
            RunStatus::TimedOut,
            format!("timed out after {after}; {setting} sets the limit"),
        );
    }

    /// Whether the run is to end.
    #[inline]
    pub fn is_requested(&self) -> bool {
        self.reason().is_some()
    }

    /// The status and message with which the run is to end.
    pub fn reason(&self) -> Option<&(RunStatus, String)> {
        self.0.reason.get()
    }

    /// Waits until the run is to end.
    pub async fn requested(&self) {
        let notified = self.0.sleepers.notified();
        if !self.is_requested() {
            notified.await;
        }
    }

    /// Spares the watchdog its rounds while the run waits for something to do.
    pub(crate) fn while_idle<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.signal(Signal::Idle(true));
        let result = wait();
        self.signal(Signal::Idle(false));
        result
    }

    fn signal(&self, signal: Signal) {
        self.0.watchdog.get().map(|watchdog| watchdog.send(signal));
    }

    /// Until the result is dropped, keeps the deadline, interrupts a guest that must stop, and
    /// samples the run's totals.
    pub(crate) fn guard(
        &self,
        engine: &Engine,
        timeout: Option<Duration>,
        setting: &'static str,
        observer: Arc<Observer>,
    ) -> std::io::Result<Guard> {
        let (signals, received) = mpsc::channel();
        let _ = self.0.watchdog.set(signals.clone());
        let (stop, engine, start) = (self.clone(), engine.clone(), Instant::now());
        std::thread::Builder::new().name("watchdog".into()).spawn(move || {
            let (mut sample_at, mut is_idle) = (Duration::ZERO, false);
            loop {
                let now = start.elapsed();
                if now >= sample_at {
                    sample_at = now + observer.sample();
                }
                timeout
                    .filter(|&timeout| now >= timeout)
                    .inspect(|&timeout| stop.time_out(timeout, setting));
                let due = timeout.into_iter().chain((!is_idle).then_some(sample_at)).min();
                let mut patience = due.map_or(Duration::MAX, |due| due.saturating_sub(now));
                if stop.is_requested() {
                    engine.increment_epoch();
                    patience = INTERRUPT_EVERY;
                }
                match received.recv_timeout(patience) {
                    Ok(Signal::RunEnded) => return,
                    Ok(Signal::Idle(now_idle)) => is_idle = now_idle,
                    Ok(Signal::Requested) | Err(_) => {}
                }
            }
        })?;
        Ok(Guard(signals))
    }
}

pub struct Guard(mpsc::Sender<Signal>);

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.send(Signal::RunEnded);
    }
}
