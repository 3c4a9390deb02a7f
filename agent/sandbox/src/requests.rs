//! Where the requests of a service come from.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use crate::output::{GuestStream, Output};
use crate::{Counters, RunStatus, Stdin, Stop, Stream};

const STOP_CHECK_EVERY: Duration = Duration::from_millis(50);

/// One request to a service.
pub struct Request {
    /// Its arguments, which hold no zero byte.
    pub arguments: Vec<String>,
    /// Its body.
    pub body: Vec<u8>,
}

/// Feeds a service. Both calls come on the run's own thread.
pub trait Requests: Send + Sync {
    /// Waits for a request. It gives `None` once no more will come, or the run is to stop.
    fn next(&self) -> Option<Request>;

    /// Takes the answer to the latest request, with what the guest has done since that arrived.
    /// An error leaves the request unanswered.
    fn reply(&self, status: u8, bytes: &[u8], used: Counters) -> io::Result<()>;
}

/// Lets a service run as an ordinary program: stdin is its one request, and stdout the reply.
pub(crate) struct OnlyRequest {
    stdin: Stdin,
    stdout: GuestStream,
    stop: Stop,
    is_taken: AtomicBool,
    status: OnceLock<u8>,
}

impl OnlyRequest {
    pub fn new(stdin: Stdin, output: Arc<Output>, stop: Stop) -> Self {
        let stdout = GuestStream(output, Stream::Out);
        Self { stdin, stdout, stop, is_taken: AtomicBool::new(false), status: OnceLock::new() }
    }

    pub fn status(&self) -> Option<u8> {
        self.status.get().copied()
    }

    /// Reads on another thread, since a pipe may outlast the deadline.
    fn read(&self) -> io::Result<Vec<u8>> {
        let (stdin, (sender, body)) = (self.stdin.clone(), mpsc::channel());
        std::thread::Builder::new()
            .name("stdin".into())
            .spawn(move || sender.send(stdin.read_body()))?;
        while !self.stop.is_requested() {
            if let Ok(body) = body.recv_timeout(STOP_CHECK_EVERY) {
                return body;
            }
        }
        Err(io::ErrorKind::Interrupted.into())
    }
}

impl Requests for OnlyRequest {
    fn next(&self) -> Option<Request> {
        if self.is_taken.swap(true, Ordering::Relaxed) {
            return None;
        }
        let fail =
            |error| self.stop.request(RunStatus::Failed, format!("cannot read stdin: {error}"));
        Some(Request { arguments: Vec::new(), body: self.read().map_err(fail).ok()? })
    }

    fn reply(&self, status: u8, bytes: &[u8], _: Counters) -> io::Result<()> {
        self.stdout.send(bytes)?;
        let _ = self.status.set(status);
        Ok(())
    }
}
