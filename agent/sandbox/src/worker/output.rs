//! Sends what the guest and its kernels print to the agent, in order.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use offhost_api::Stream;
use offhost_api::worker::Call;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::OFlags;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use super::agent::Agent;
use crate::wire::MAX_OUTPUT_BYTES;

/// A kernel that prints without end must not keep the run from stopping.
const READS_PER_DRAIN: usize = 16;

pub struct Output {
    agent: &'static Agent,
    terminals: [bool; 2],
    /// Whether the reader of each stream has gone.
    is_closed: [AtomicBool; 2],
    /// All the run's device processes print to these.
    kernel_pipes: [OwnedFd; 2],
    /// Held from reading a pipe until the bytes are sent, so that nothing overtakes them.
    draining: Mutex<()>,
    guest_writes: AtomicU64,
}

impl Output {
    pub fn new(
        agent: &'static Agent,
        terminals: [bool; 2],
        kernel_pipes: [OwnedFd; 2],
    ) -> io::Result<Self> {
        kernel_pipes.iter().try_for_each(|pipe| rustix::fs::fcntl_setfl(pipe, OFlags::NONBLOCK))?;
        let (is_closed, draining, guest_writes) = Default::default();
        Ok(Self { agent, terminals, is_closed, kernel_pipes, draining, guest_writes })
    }

    /// How often the guest has written to a standard stream, under whichever descriptor.
    pub fn guest_writes(&self) -> u64 {
        self.guest_writes.load(Ordering::Relaxed)
    }

    pub fn kernel_pipes(&self) -> [BorrowedFd<'_>; 2] {
        self.kernel_pipes.each_ref().map(AsFd::as_fd)
    }

    pub fn close(&self, stream: Stream) {
        self.is_closed[stream as usize].store(true, Ordering::Relaxed);
    }

    /// Sends the guest's own bytes, after all that its kernels have printed so far.
    pub fn print(&self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.guest_writes.fetch_add(1, Ordering::Relaxed);
        self.drain();
        bytes.chunks(MAX_OUTPUT_BYTES).try_for_each(|piece| self.send(stream, piece))
    }

    /// Sends what kernels have printed so far.
    pub fn drain(&self) {
        let _in_order = self.draining.lock();
        let mut pipes = self.kernel_pipes.each_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN));
        if rustix::event::poll(&mut pipes, Some(&Timespec::default())) == Ok(0) {
            return;
        }
        let mut buffer = [MaybeUninit::uninit(); MAX_OUTPUT_BYTES];
        for (stream, pipe) in Stream::BOTH.into_iter().zip(&self.kernel_pipes) {
            for _ in 0..READS_PER_DRAIN {
                let Ok((bytes @ [_, ..], _)) = rustix::io::read(pipe, &mut buffer) else { break };
                // A kernel cannot be told that no one reads.
                let _ = self.send(stream, bytes);
            }
        }
    }

    fn send(&self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        if self.is_closed[stream as usize].load(Ordering::Relaxed) {
            return Err(rustix::io::Errno::PIPE.into());
        }
        self.agent.tell_with(&Call::Output(stream, bytes.len() as u64), bytes);
        Ok(())
    }
}

/// A standard stream as WASI wants it. Nothing is buffered, so it is always ready.
#[derive(Clone)]
pub struct GuestStream(pub Arc<Output>, pub Stream);

impl IsTerminal for GuestStream {
    fn is_terminal(&self) -> bool {
        self.0.terminals[self.1 as usize]
    }
}

impl StdoutStream for GuestStream {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl OutputStream for GuestStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.print(self.1, &bytes).map_err(|error| StreamError::LastOperationFailed(error.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_OUTPUT_BYTES)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for GuestStream {
    async fn ready(&mut self) {}
}

impl tokio::io::AsyncWrite for GuestStream {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(self.0.print(self.1, bytes).map(|()| bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
