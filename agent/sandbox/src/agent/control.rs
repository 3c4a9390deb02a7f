//! Sends commands to a worker while its guest runs.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use offhost_api::worker::Command;
use offhost_device::descriptors;

use crate::wire;

/// A worker that neither reads nor answers for this long is given up on.
const MAX_SILENCE: Duration = Duration::from_secs(10);

/// The agent's end of a worker's control socket. Any thread may use it.
pub struct Control(pub UnixStream);

impl Control {
    /// Sends a command on a connection of its own, and returns that for the answer. So a slow or
    /// abandoned answer cannot get in the way of another.
    pub fn send(&self, command: &Command) -> io::Result<UnixStream> {
        let (connection, theirs) = UnixStream::pair()?;
        connection.set_read_timeout(Some(MAX_SILENCE))?;
        connection.set_write_timeout(Some(MAX_SILENCE))?;
        descriptors::try_send(&self.0, theirs.as_fd())?;
        drop(theirs);
        wire::send(&connection, command, &[]).map(|()| connection)
    }
}
