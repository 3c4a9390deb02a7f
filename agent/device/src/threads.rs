//! A limit on a jailed process's threads, which would otherwise use up the machine's process ids.
//!
//! Linux's own limits count by user or need a cgroup. So seccomp holds each `clone` until a thread
//! of the agent has counted.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use libc::*;
use rustix::event::{PollFd, PollFlags};

use crate::descriptors;

/// A team as wide as a GPU's, beyond an image's own pool and libomp's with one thread on each core.
const SPARE_THREADS: u64 = 1024;

/// In the jailed process: makes each new thread wait for the agent's approval.
pub fn submit_to_agent() -> io::Result<()> {
    let step = |code: u32, jf: u8, k: u32| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, std::mem::offset_of!(seccomp_data, nr) as u32),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, SYS_clone as u32),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_USER_NOTIF),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ALLOW),
    ];
    let program = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // SAFETY: Linux copies the program, which outlives the call. What it gives back is a new file.
    let listener = match unsafe { syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) } {
        -1 => {
            let error = io::Error::last_os_error();
            // A byte with no descriptor ends the agent's wait, so it takes none from us later.
            rustix::io::write(rustix::stdio::stdin(), &[0])?;
            return Err(error);
        }
        // SAFETY: nothing else owns it.
        file => unsafe { OwnedFd::from_raw_fd(file as c_int) },
    };
    descriptors::try_send(rustix::stdio::stdin(), listener.as_fd())
}

/// In the agent: approves or refuses the threads of the process at the other end of `socket`.
pub fn supervise(socket: OwnedFd, process: u32) -> io::Result<()> {
    let supervise = move || {
        let listener = descriptors::receive(&socket);
        let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Read);
        let Ok(listener) = listener else { return };
        while wait_for_request(&listener) {
            answer(&listener, has_room(process));
        }
    };
    std::thread::Builder::new().name("thread limit".into()).spawn(supervise).map(drop)
}

/// Returns false once the process has ended.
fn wait_for_request(listener: &OwnedFd) -> bool {
    loop {
        let mut polled = [PollFd::new(listener, PollFlags::IN)];
        // A signal can make it fail, or report an error, and then it is simply asked again.
        let _ = rustix::event::poll(&mut polled, None);
        if polled[0].revents().intersects(PollFlags::IN | PollFlags::HUP) {
            return polled[0].revents().contains(PollFlags::IN);
        }
    }
}

/// Each thread may have one request granted and not yet carried out, so there can be twice the limit.
fn has_room(process: u32) -> bool {
    // SAFETY: it takes no pointer.
    let cores = unsafe { sysconf(_SC_NPROCESSORS_CONF) }.max(1) as u64;
    // The folder has a link for each thread.
    let tasks = std::fs::metadata(format!("/proc/{process}/task"));
    tasks.is_ok_and(|tasks| tasks.nlink() < 2 * cores + SPARE_THREADS)
}

/// A request whose thread has died meanwhile fails, which needs no answer.
fn answer(listener: &OwnedFd, is_granted: bool) {
    let (error, flags) =
        if is_granted { (0, SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32) } else { (-EAGAIN, 0) };
    // SAFETY: zeros are a valid request, and each call gets the struct that its number names.
    unsafe {
        let mut request: seccomp_notif = std::mem::zeroed();
        if ioctl(listener.as_raw_fd(), SECCOMP_IOCTL_NOTIF_RECV, &mut request) == 0 {
            let response = seccomp_notif_resp { id: request.id, val: 0, error, flags };
            while ioctl(listener.as_raw_fd(), SECCOMP_IOCTL_NOTIF_SEND, &response) != 0
                && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
            {}
        }
    }
}
