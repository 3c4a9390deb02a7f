//! Sends commands to a worker while its guest runs.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use offhost_api::worker::Command;
use offhost_device::descriptors;

use crate::wire;

/// A worker that does not read a command for this long is given up on.
const MAX_SILENCE: Duration = Duration::from_secs(10);

/// The agent's end of a worker's control socket. Any thread may use it.
pub struct Control(pub UnixStream);

impl Control {
    /// Sends a command on a connection of its own, and returns that for the answer. So a slow or
    /// abandoned answer cannot get in the way of another.
    pub fn send(&self, command: &Command) -> io::Result<UnixStream> {
        let (connection, theirs) = UnixStream::pair()?;
        connection.set_write_timeout(Some(MAX_SILENCE))?;
        descriptors::try_send(&self.0, theirs.as_fd())?;
        drop(theirs);
        wire::send(&connection, command, &[]).map(|()| connection)
    }
}

/// Reads a worker's answer. It has one deadline for all reads, so a trickle cannot hold a thread.
pub struct Answer {
    connection: UnixStream,
    deadline: Instant,
}

impl Answer {
    pub fn within(time: Duration, connection: UnixStream) -> Self {
        Self { connection, deadline: Instant::now() + time }
    }
}

impl Read for Answer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.checked_duration_since(Instant::now());
        self.connection.set_read_timeout(Some(left.ok_or(io::ErrorKind::TimedOut)?))?;
        self.connection.read(buffer)
    }
}
