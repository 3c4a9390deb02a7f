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
use offhost_core::SharedBytes;
use rustix::fs::MemfdFlags;

use super::agent::Agent;
use super::output::Output;
use super::viewer_task::{Idleness, Task};
use crate::Stop;
use crate::wire::MAX_OUTPUT_BYTES;

pub struct Request {
    /// They hold no zero byte.
    pub arguments: Vec<String>,
    /// It is read in pieces, and so takes none of the worker's memory.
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
    pub idleness: Arc<Idleness>,
    pub stop: Stop,
    pub has_ended: bool,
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
        let request = self.idleness.during(&self.viewer, || self.inbox.1.recv().ok().flatten());
        self.has_ended = request.is_none() || matches!(self.origin, Origin::Stdin(_));
        request
    }

    /// An error leaves the request unanswered.
    pub fn reply(
        &mut self,
        status: u8,
        bytes: SharedBytes<'_>,
        counters: Counters,
    ) -> Result<(), String> {
        let Origin::Agent(agent) = self.origin else {
            let print = |piece: SharedBytes<'_>| self.output.print(Stream::Stdout, &piece.to_vec());
            return bytes.chunks(MAX_OUTPUT_BYTES).try_for_each(print).map_err(|it| it.to_string());
        };
        self.output.drain();
        agent
            .tell_with_shared(&Call::Reply { status, counters, length: bytes.len() as u64 }, bytes);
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
