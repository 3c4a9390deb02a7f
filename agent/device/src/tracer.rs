//! Reports the system calls that the jail refuses, for machines that have no strace.
//!
//! A second process follows a device process with ptrace, and writes each refusal to their common
//! standard error. It sees every call's result, so it covers Landlock as well as seccomp, and it
//! changes no result. It is trusted, and reads nothing of the device process but paths.

#![allow(unsafe_code)]

use std::collections::HashSet;
use std::ffi::{CStr, c_int, c_uint};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use libc::*;
use rustix::process::{PTracer, Pid, WaitOptions};
use syscalls::Sysno;

use crate::children;

/// The first argument with which the agent's binary must call [`serve`].
pub const ROLE: &str = "tracer";

/// A driver is refused a few dozen different calls. A hostile kernel could go on for ever.
const MAX_REPORTS: usize = 500;
const MAX_PATH_BYTES: usize = 256;

/// Has this process traced from now on. Call it while it has one thread, and is not yet jailed.
pub(crate) fn attach() -> io::Result<()> {
    // Yama lets a process trace only its descendants, unless it is named. Without Yama this fails.
    let _ = rustix::process::set_ptracer(PTracer::ProcessID(rustix::process::getpid()));
    let mut command = children::command(ROLE);
    let tracer = command.stdout(Stdio::piped()).stderr(Stdio::inherit()).spawn()?;
    // It writes one byte once it has attached, or ends after it has said why it cannot.
    tracer.stdout.map_or(Ok(()), |mut ready| ready.read(&mut [0]).map(drop))
}

/// Traces the device process whose id is `parent`, until that ends.
pub fn serve(parent: u32) -> ! {
    if let Err(error) = children::bind_to_parent(parent).and_then(|()| trace(parent)) {
        eprintln!("refused system calls cannot be shown: {error}");
    }
    std::process::exit(0)
}

fn trace(process: u32) -> io::Result<()> {
    let options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE;
    control(PTRACE_SEIZE, process as pid_t, options)?;
    control(PTRACE_INTERRUPT, process as pid_t, 0)?;
    let memory = File::open(format!("/proc/{process}/mem"))?;
    io::stdout().write_all(b"\n")?;

    let (mut in_a_call, mut reported) = (HashSet::new(), HashSet::new());
    let all_threads = WaitOptions::from_bits_retain(__WALL as u32);
    while let Ok(Some((thread, status))) = rustix::process::wait(all_threads) {
        let Some(signal) = status.stopping_signal() else {
            in_a_call.remove(&thread);
            continue;
        };
        let is_call = signal == SIGTRAP | 0x80;
        let is_event = status.as_raw() >> 16 != 0;
        // A thread stops twice for each call, and the second time it has the result.
        if is_call && !in_a_call.insert(thread) {
            in_a_call.remove(&thread);
            if reported.len() < MAX_REPORTS
                && let Some(refusal) = registers(thread).and_then(|call| refusal(&call, &memory))
                && reported.insert(refusal.clone())
            {
                eprintln!("{refusal}");
            }
        }
        // This fails only for a thread that has been killed meanwhile.
        let passed_on = if is_call || is_event { 0 } else { signal };
        let _ = control(PTRACE_SYSCALL, thread.as_raw_pid(), passed_on);
    }
    Ok(())
}

/// Describes a finished call, if it failed in one of the ways in which the jail makes calls fail.
fn refusal(call: &user_regs_struct, memory: &File) -> Option<String> {
    let error = c_int::try_from((call.rax as i64).wrapping_neg()).ok()?;
    let wall = match error {
        ENOSYS => "seccomp",
        EACCES => "Landlock or the file's mode",
        EPERM => "the lack of a privilege",
        _ => return None,
    };
    let name = Sysno::new(call.orig_rax as usize)?;
    let arguments = match name {
        Sysno::open | Sysno::mkdir | Sysno::mknod | Sysno::chmod | Sysno::execve => {
            path(memory, call.rdi)
        }
        Sysno::openat
        | Sysno::mkdirat
        | Sysno::mknodat
        | Sysno::unlinkat
        | Sysno::faccessat2
        | Sysno::symlink => path(memory, call.rsi),
        _ => [call.rdi, call.rsi].map(number).join(", "),
    };
    Some(format!("refused by {wall}: {name}({arguments})"))
}

/// An address says nothing, and would make each repetition of a call look new.
fn number(argument: u64) -> String {
    u32::try_from(argument).map_or_else(|_| "_".to_owned(), |number| format!("{number:#x}"))
}

fn path(memory: &File, address: u64) -> String {
    let mut bytes = [0; MAX_PATH_BYTES + 1];
    let _ = memory.read_at(&mut bytes[..MAX_PATH_BYTES], address);
    format!("{:?}", CStr::from_bytes_until_nul(&bytes).unwrap_or_default())
}

/// A request that takes a number.
fn control(request: c_uint, thread: pid_t, number: c_int) -> io::Result<()> {
    // SAFETY: the three requests that come here take no pointer.
    match unsafe { ptrace(request, thread, 0_usize, number as usize) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

fn registers(thread: Pid) -> Option<user_regs_struct> {
    // SAFETY: zeros are valid registers, and this request fills exactly that struct.
    unsafe {
        let mut registers: user_regs_struct = std::mem::zeroed();
        (ptrace(PTRACE_GETREGS, thread.as_raw_pid(), 0_usize, &raw mut registers) == 0)
            .then_some(registers)
    }
}
