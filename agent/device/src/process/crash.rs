//! How the process ends: it leaves the cause in the channel, and runs no guest's exit handlers.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::{Once, OnceLock};

use crate::channel::{Channel, Note};

static CHANNEL: OnceLock<Channel> = OnceLock::new();

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// Keeps the channel for good, and makes faults and panics leave a note in it.
pub fn report_to(channel: Channel) -> &'static Channel {
    let channel = CHANNEL.get_or_init(|| channel);
    std::panic::set_hook(Box::new(|panic| end(&format!("its process {panic}"))));
    // SAFETY: a zeroed `sigaction` is valid, and the handler does one atomic store. `stdout` is set
    // before `main` and not yet used.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = note_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESETHAND;
        libc::sigaction(libc::SIGSEGV, &action, ptr::null_mut());
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
        // What a kernel printed must not die in a buffer with the process.
        libc::setvbuf(stdout, ptr::null_mut(), libc::_IONBF, 0);
    }
    channel
}

/// Returning repeats the faulting instruction, which now ends the process.
extern "C" fn note_fault(_signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: with `SA_SIGINFO` the kernel passes a valid record.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr()) };
    // The processor does not say where an access to a non-canonical address went.
    if let Some(channel) = CHANNEL.get().filter(|_| code != libc::SI_KERNEL) {
        channel.set_fault_address(address.addr() as u64);
    }
}

/// Ends the process from any thread. Of several causes the agent hears the first.
pub fn end(cause: &str) -> ! {
    static SAID: Once = Once::new();
    if let Some(channel) = CHANNEL.get() {
        SAID.call_once(|| channel.write_note(Note::ExitMessage, cause.as_bytes()));
    }
    exit()
}

pub fn exit() -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(1) }
}
