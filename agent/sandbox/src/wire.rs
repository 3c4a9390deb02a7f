//! How the messages of [`offhost_api::worker`] travel: a little-endian `u32` length, then JSON.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The largest real message is a report of 10,000 mappings with long names, at about half of this.
const MAX_MESSAGE_BYTES: u32 = 64 << 20;
/// The most bytes in one [`Call::Output`](offhost_api::worker::Call::Output). It is also what a pipe
/// holds, so one read takes all that a finished kernel has printed.
pub const MAX_OUTPUT_BYTES: usize = 64 << 10;

/// Sends a message, followed by the bytes that it announces.
pub fn send(mut socket: impl Write, message: &impl Serialize, bytes: &[u8]) -> io::Result<()> {
    let mut frame = vec![0; size_of::<u32>()];
    serde_json::to_writer(&mut frame, message)?;
    let length = u32::try_from(frame.len() - size_of::<u32>()).unwrap_or(u32::MAX);
    frame[..size_of::<u32>()].copy_from_slice(&length.to_le_bytes());
    // One write wakes the reader once.
    let (start, rest) = bytes.split_at(bytes.len().min(MAX_OUTPUT_BYTES));
    frame.extend_from_slice(start);
    socket.write_all(&frame).and_then(|()| socket.write_all(rest))
}

/// Reads one message and no further, so that a descriptor after it is not lost. A message that is
/// too long or malformed gives [`io::ErrorKind::InvalidData`].
pub fn receive<T: DeserializeOwned>(mut socket: impl Read) -> io::Result<T> {
    let mut length = [0; size_of::<u32>()];
    socket.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    if length > MAX_MESSAGE_BYTES {
        return Err(invalid(format!("a message of {length} bytes")));
    }
    let mut json = vec![0; length as usize];
    socket.read_exact(&mut json)?;
    serde_json::from_slice(&json).map_err(|_| invalid("a message that cannot be read"))
}

/// The error for a peer that has sent `what`, which no honest one does.
pub fn invalid(what: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.into())
}
