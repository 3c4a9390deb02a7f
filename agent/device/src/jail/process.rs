//! What a jailed process gives up, apart from files and system calls.

#![allow(unsafe_code)]

use std::io;

use anyhow::{Context, bail};
use rustix::thread::{CapabilitySet, CapabilitySets};

use crate::JailPolicy;

/// Closes all but the standard streams, whatever the agent itself inherited.
pub fn close_inherited_files() -> io::Result<()> {
    let open: Vec<_> = std::fs::read_dir("/proc/self/fd")?.collect::<io::Result<_>>()?;
    let number = |entry: std::fs::DirEntry| entry.file_name().to_str()?.parse::<i32>().ok();
    let numbers: Vec<_> = open.into_iter().filter_map(number).collect();
    for file in numbers.into_iter().filter(|&file| file > 2) {
        // SAFETY: nothing in this new process owns a file yet. The listing's own is closed already,
        // which is harmless with one thread.
        unsafe { libc::close(file) };
    }
    Ok(())
}

/// Ignores SIGINT and SIGTERM. The agent gets them too, and ends the run in order.
pub fn ignore_interruptions() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}

/// Drops all capabilities except `kept`, and every way to gain one.
pub fn give_up_privileges(kept: CapabilitySet) -> anyhow::Result<()> {
    rustix::thread::set_no_new_privs(true).context("cannot give up new privileges")?;
    let kept = kept & rustix::thread::capabilities(None)?.effective;
    let sets =
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    rustix::thread::set_capabilities(None, sets).context("cannot give up capabilities")
}

/// Takes the name of each part of a jail with the result of building it. Returns a warning for
/// each part that is missing, or fails if the policy accepts no gap.
pub fn accept_gaps<const COUNT: usize>(
    policy: JailPolicy,
    parts: [(&str, anyhow::Result<()>); COUNT],
) -> anyhow::Result<Vec<String>> {
    let gaps = parts.into_iter().filter_map(|(name, outcome)| {
        outcome.err().map(|cause| format!("the jail lacks {name}: {cause:#}"))
    });
    let gaps: Vec<_> = gaps.collect();
    if policy == JailPolicy::Required && !gaps.is_empty() {
        bail!("{}; {} runs without it", gaps.join("; "), JailPolicy::FLAG);
    }
    Ok(gaps)
}
