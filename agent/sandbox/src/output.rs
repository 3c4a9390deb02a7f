//! Carries what the guest and its kernels print to the run's log, in order.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::thread::JoinHandle;

use bytes::Bytes;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags};
use rustix::fs::OFlags;
use rustix::pipe::PipeFlags;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use crate::{RunStatus, Stop};

/// What a pipe holds, so one read takes all that a finished kernel printed.
const PIPE_BYTES: usize = 64 << 10;
/// A kernel that prints without end must not keep the run from stopping.
const READS_PER_DRAIN: usize = 16;

/// One of the standard streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Out,
    /// Standard error.
    Err,
}

/// Where a run's output goes.
pub trait Log: Send + Sync {
    /// Takes the guest's bytes. It may block, but not once `stop` is requested.
    fn write(&self, stream: Stream, bytes: &[u8], stop: &Stop) -> io::Result<()>;

    /// Whether the guest should treat the stream as a terminal.
    fn is_terminal(&self, stream: Stream) -> bool;
}

/// A run's log, with the pipes that all its device processes print to.
pub struct Output {
    log: Arc<dyn Log>,
    stop: Stop,
    /// The reading and the writing end for each stream.
    pipes: [(OwnedFd, OwnedFd); 2],
    /// Held from reading a pipe until the bytes are logged, so that nothing overtakes them.
    draining: Mutex<()>,
    guest_writes: AtomicU64,
}

impl Output {
    pub fn new(log: Arc<dyn Log>, stop: Stop) -> io::Result<Self> {
        let pipe = || {
            let (reader, writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
            rustix::fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
            io::Result::Ok((reader, writer))
        };
        let (draining, guest_writes) = Default::default();
        Ok(Self { log, stop, pipes: [pipe()?, pipe()?], draining, guest_writes })
    }

    /// How often the guest has written to a standard stream, under whichever descriptor.
    pub fn guest_writes(&self) -> u64 {
        self.guest_writes.load(Ordering::Relaxed)
    }

    pub fn for_devices(&self) -> [BorrowedFd<'_>; 2] {
        self.pipes.each_ref().map(|(_, writer)| writer.as_fd())
    }

    /// Logs what kernels have printed so far.
    pub fn drain(&self) {
        let _in_order = self.draining.lock();
        let mut buffer = [std::mem::MaybeUninit::uninit(); PIPE_BYTES];
        for (stream, (reader, _)) in [Stream::Out, Stream::Err].into_iter().zip(&self.pipes) {
            for _ in 0..READS_PER_DRAIN {
                let Ok((bytes, _)) = rustix::io::read(reader, &mut buffer) else { break };
                // A kernel cannot be told of a failure. A reader that has had enough is none.
                if let Err(error) = self.log.write(stream, bytes, &self.stop)
                    && error.kind() != io::ErrorKind::BrokenPipe
                {
                    let message = format!("cannot write what a kernel printed: {error}");
                    self.stop.request(RunStatus::Failed, message);
                }
            }
        }
    }
}

/// A thread that logs kernels' output as it comes, whatever the guest does, until this is dropped.
pub struct Pump(Option<(io::PipeWriter, JoinHandle<()>)>);

impl Pump {
    pub fn start(output: Arc<Output>) -> io::Result<Self> {
        let (ended, running) = io::pipe()?;
        let pump = move || {
            let [out, err] = output.pipes.each_ref().map(|(reader, _)| reader.as_fd());
            let mut files =
                [ended.as_fd(), out, err].map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN));
            loop {
                // An interrupted wait only costs a look at the pipes.
                let _ = rustix::event::poll(&mut files, None);
                if !files[0].revents().is_empty() {
                    return;
                }
                output.drain();
            }
        };
        let thread = std::thread::Builder::new().name("kernel output".into()).spawn(pump)?;
        Ok(Self(Some((running, thread))))
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}

/// A standard stream as WASI wants it. Nothing is buffered, so it is always ready.
#[derive(Clone)]
pub struct GuestStream(pub Arc<Output>, pub Stream);

impl GuestStream {
    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        let Self(output, stream) = self;
        output.guest_writes.fetch_add(1, Ordering::Relaxed);
        output.drain();
        output.log.write(*stream, bytes, &output.stop)
    }
}

impl IsTerminal for GuestStream {
    fn is_terminal(&self) -> bool {
        self.0.log.is_terminal(self.1)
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
        self.send(&bytes).map_err(|error| StreamError::LastOperationFailed(error.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(PIPE_BYTES)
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
        Poll::Ready(self.send(bytes).map(|()| bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
