//! Passes file descriptors over a Unix socket, each with one byte of data.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

/// Sends a descriptor, and waits if the socket is full.
pub fn send(socket: impl AsFd, file: BorrowedFd<'_>) -> io::Result<()> {
    send_with(socket, file, SendFlags::empty())
}

/// Sends a descriptor to a process that may have stopped reading. A full socket is an error.
pub fn try_send(socket: impl AsFd, file: BorrowedFd<'_>) -> io::Result<()> {
    send_with(socket, file, SendFlags::DONTWAIT)
}

fn send_with(socket: impl AsFd, file: BorrowedFd<'_>, flags: SendFlags) -> io::Result<()> {
    let files = [file];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    rustix::io::retry_on_intr(|| {
        let flags = flags | SendFlags::NOSIGNAL;
        rustix::net::sendmsg(&socket, &[IoSlice::new(&[0])], &mut control, flags)
    })?;
    Ok(())
}

/// Receives a descriptor in a child process, whose standard input is its socket to the agent.
pub fn receive_on_stdin() -> io::Result<OwnedFd> {
    receive(rustix::stdio::stdin())
}

/// Waits for the next descriptor.
pub fn receive(socket: impl AsFd) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC;
    rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(&socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)
    })?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.ok_or_else(|| io::Error::other("a file did not arrive"))
}
