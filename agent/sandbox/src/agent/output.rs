//! Passes what a worker prints on to the run's log.
//!
//! A guest sends each line as it is printed, so that none is lost if the worker dies. Lines that
//! have arrived together are written together.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use offhost_api::worker::Command;
use offhost_api::{Status, Stream};

use super::{RunContext, Worker};
use crate::wire::{self, MAX_OUTPUT_BYTES};

/// Waking this thread for each line of a burst would cost the guest more than printing does. So
/// after this many lines in quick succession, it rests between reads.
const BURST_LINES: u32 = 16;
const REST: Duration = Duration::from_micros(200);
/// With more than this at once, the socket may be full, and a rest would hold the guest up.
const SHORT_BYTES: usize = 16 << 10;

pub struct Output<'a> {
    worker: &'a Worker,
    context: &'a RunContext,
    pending: Vec<u8>,
    pending_stream: Stream,
    /// For each stream, whether a write to it has failed.
    is_discarding: [bool; 2],
    burst_lines: u32,
    idle_since: Instant,
}

impl<'a> Output<'a> {
    pub fn new(worker: &'a Worker, context: &'a RunContext) -> Self {
        Self {
            worker,
            context,
            pending: Vec::new(),
            pending_stream: Stream::Stdout,
            is_discarding: [false; 2],
            burst_lines: 0,
            idle_since: Instant::now(),
        }
    }

    /// Reads the bytes that a call has announced.
    pub fn take(&mut self, stream: Stream, length: u64, mut calls: impl Read) -> io::Result<()> {
        if length > MAX_OUTPUT_BYTES as u64 {
            return Err(wire::invalid(format!("{length} bytes of output at once")));
        }
        let mut bytes = vec![0; length as usize];
        calls.read_exact(&mut bytes)?;
        if stream != self.pending_stream || self.pending.len() + bytes.len() > MAX_OUTPUT_BYTES {
            self.flush();
        }
        if self.pending.is_empty() && self.idle_since.elapsed() > REST {
            self.burst_lines = 0;
        }
        self.pending.extend(bytes);
        (self.pending_stream, self.burst_lines) = (stream, self.burst_lines.saturating_add(1));
        Ok(())
    }

    /// Call it before a read that may block.
    pub fn catch_up(&mut self) {
        let is_amid_burst = self.burst_lines >= BURST_LINES && self.pending.len() < SHORT_BYTES;
        self.flush();
        if is_amid_burst {
            std::thread::sleep(REST);
        }
        self.idle_since = Instant::now();
    }

    /// Call it before any other call is served.
    pub fn end_burst(&mut self) {
        self.flush();
        self.burst_lines = 0;
    }

    /// The guest does not wait for its output, so a write that fails must fail the run. A broken
    /// pipe instead fails the guest's later writes. Either way the rest of the stream is discarded,
    /// so that the log has no hole, and a stalled reader delays the run's end only once.
    fn flush(&mut self) {
        let (bytes, stream) = (std::mem::take(&mut self.pending), self.pending_stream);
        let RunContext { log, stop, .. } = self.context;
        let is_discarding = &mut self.is_discarding[stream as usize];
        if *is_discarding || bytes.is_empty() {
            return;
        }
        match log.write(stream, &bytes, stop).inspect_err(|_| *is_discarding = true) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                let _ = self.worker.control.send(&Command::CloseOutput(stream));
            }
            Err(error) => stop.request(Status::Failed, format!("cannot write the output: {error}")),
            Ok(()) => {}
        }
    }
}
