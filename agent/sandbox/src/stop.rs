//! Ends a run from outside, whether it computes, sleeps or waits for a device.

use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use tokio::sync::Notify;
use wasmtime::Engine;

use crate::RunStatus;

/// A guest that reads the epoch just as it changes would miss a single interruption.
const INTERRUPT_EVERY: Duration = Duration::from_millis(5);

/// The switch that ends one run. Its clones are the same switch.
#[derive(Clone, Default)]
pub struct Stop(Arc<Switch>);

#[derive(Default)]
struct Switch {
    reason: OnceLock<RunStatus>,
    sleeper: Notify,
    watchdog: OnceLock<mpsc::Sender<Signal>>,
}

enum Signal {
    Requested,
    RunEnded,
}

impl Stop {
    /// Ends the run as cancelled, unless it is ending already.
    pub fn cancel(&self) {
        self.request(RunStatus::Cancelled);
    }

    /// Whether the run is to end.
    #[inline]
    pub fn is_requested(&self) -> bool {
        self.reason().is_some()
    }

    pub(crate) fn reason(&self) -> Option<RunStatus> {
        self.0.reason.get().copied()
    }

    pub(crate) async fn requested(&self) {
        if !self.is_requested() {
            self.0.sleeper.notified().await;
        }
    }

    /// Until the result is dropped, keeps the deadline and interrupts a guest that must stop.
    pub(crate) fn guard(
        &self,
        engine: &Engine,
        timeout: Option<Duration>,
    ) -> std::io::Result<Guard> {
        let (signals, received) = mpsc::channel();
        let _ = self.0.watchdog.set(signals.clone());
        let (stop, engine) = (self.clone(), engine.clone());
        std::thread::Builder::new().name("watchdog".into()).spawn(move || {
            let mut patience = timeout.unwrap_or(Duration::MAX);
            loop {
                if stop.is_requested() {
                    engine.increment_epoch();
                    patience = INTERRUPT_EVERY;
                }
                match received.recv_timeout(patience) {
                    Ok(Signal::RunEnded) => return,
                    Ok(Signal::Requested) => {}
                    Err(_) => stop.request(RunStatus::TimedOut),
                }
            }
        })?;
        Ok(Guard(signals))
    }

    fn request(&self, reason: RunStatus) {
        if self.0.reason.set(reason).is_ok() {
            self.0.sleeper.notify_one();
            self.0.watchdog.get().map(|watchdog| watchdog.send(Signal::Requested));
        }
    }
}

pub struct Guard(mpsc::Sender<Signal>);

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.send(Signal::RunEnded);
    }
}
