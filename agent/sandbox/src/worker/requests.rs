//! Where a service's requests come from, and where its replies go.
//!
//! A deployed service gets them from the agent. Run as an ordinary program, it has one request,
//! whose body is its standard input, and its reply goes to its standard output.

use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, mpsc};

use bytesize::ByteSize;
use offhost_abi::limits::REQUEST_BYTES;
use offhost_api::worker::{Call, StdinKind};
use offhost_api::{Counters, Status, Stream};
use rustix::fs::MemfdFlags;

use super::agent::Agent;
use super::output::Output;
use super::viewer::Task;
use crate::Stop;

pub struct Request {
    /// They hold no zero byte.
    pub arguments: Vec<String>,
    /// It is read straight into the guest's memory, and so takes none of the worker's.
    pub body: Option<File>,
}

pub enum Origin {
    Agent(&'static Agent),
    Stdin(Option<StdinKind>),
}

pub struct RequestSource {
    pub origin: Origin,
    /// `None` arrives when no more requests will come, or the run is to stop.
    pub inbox: (mpsc::Sender<Option<Request>>, mpsc::Receiver<Option<Request>>),
    pub output: Arc<Output>,
    pub viewer: mpsc::Sender<Task>,
    pub stop: Stop,
    pub has_ended: bool,
    /// The status of the reply to the request from standard input.
    pub only_status: Option<u8>,
}

impl RequestSource {
    /// Waits for a request.
    pub fn next(&mut self) -> Option<Request> {
        if self.has_ended {
            return None;
        }
        self.output.drain();
        match self.origin {
            Origin::Agent(agent) => agent.tell(&Call::AwaitRequest),
            Origin::Stdin(kind) => self.start_reading_stdin(kind),
        }
        let _ = self.viewer.send(Task::Idle(true));
        let request = self.inbox.1.recv().ok().flatten();
        let _ = self.viewer.send(Task::Idle(false));
        self.has_ended = request.is_none() || matches!(self.origin, Origin::Stdin(_));
        request
    }

    /// An error leaves the request unanswered.
    pub fn reply(&mut self, status: u8, bytes: &[u8], counters: Counters) -> Result<(), String> {
        let Origin::Agent(agent) = self.origin else {
            self.output.print(Stream::Stdout, bytes).map_err(|error| error.to_string())?;
            self.only_status = Some(status);
            return Ok(());
        };
        self.output.drain();
        agent.tell_with(&Call::Reply { status, counters, length: bytes.len() as u64 }, bytes);
        agent.receive()
    }

    /// Reads on another thread, since a pipe may outlast the deadline.
    fn start_reading_stdin(&self, kind: Option<StdinKind>) {
        let fail = |stop: &Stop, error| {
            stop.request(Status::Failed, format!("cannot read stdin: {error}"))
        };
        let (inbox, stop) = (self.inbox.0.clone(), self.stop.clone());
        let read = move || match kind.map(read_stdin).transpose() {
            Ok(body) => _ = inbox.send(Some(Request { arguments: Vec::new(), body })),
            Err(error) => fail(&stop, error),
        };
        if let Err(error) = std::thread::Builder::new().name("stdin".into()).spawn(read) {
            fail(&self.stop, error);
        }
    }
}

fn read_stdin(kind: StdinKind) -> io::Result<File> {
    let limit = REQUEST_BYTES as u64;
    let mut body = File::from(rustix::stdio::stdin().try_clone_to_owned()?);
    if let StdinKind::Stream = kind {
        body = rustix::fs::memfd_create("offhost-request", MemfdFlags::CLOEXEC)?.into();
        io::copy(&mut io::stdin().take(limit + 1), &mut body)?;
    }
    match body.metadata()?.len() <= limit {
        true => Ok(body),
        false => Err(io::Error::other(format!("a request may have {}", ByteSize(limit)))),
    }
}
