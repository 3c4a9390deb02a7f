//! The jail. It goes up while the process has one thread, before any driver or image is loaded.

mod files;
mod hidden_amd_gpus;
mod libraries;
mod system_calls;

use std::io;

use anyhow::{Context, anyhow, bail};
use rustix::process::Resource;
use rustix::thread::{CapabilitySet, CapabilitySets};

use crate::protocol::Task;
use crate::{Family, JailPolicy, WEAK_JAIL_FLAG, children, nodes, threads};

/// Each program keeps a file open, and a GPU driver some dozens.
const MAX_FILES: u64 = 2048;

/// Closes all but the standard streams, whatever the agent itself inherited.
#[allow(unsafe_code)]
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

/// Confines this process, and gives a warning for each gap that the policy accepts.
pub fn enter(family: Family, task: &Task, policy: JailPolicy) -> anyhow::Result<Vec<String>> {
    children::limit(Resource::Nofile, MAX_FILES)?;
    rustix::thread::set_no_new_privs(true).context("cannot give up new privileges")?;
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    rustix::thread::set_capabilities(None, sets).context("cannot give up capabilities")?;

    // This starts a process, which nothing can once threads need the agent's approval.
    let libraries = libraries::of_driver(family);
    let gpus =
        task.location().map_or_else(|| nodes::of_all_gpus(family), |it| vec![it.node.clone()]);
    let one_gpu = match task {
        Task::Serve(..) if gpus.len() > 1 => {
            Err(anyhow!("it is not known which of {gpus:?} is this one"))
        }
        _ => Ok(()),
    };

    // It cannot be had under a container runtime that listens to seccomp itself, so it is no wall.
    let unlimited = threads::submit_to_agent().err();
    let walls = [
        ("a wall between GPUs", one_gpu),
        ("Landlock", files::confine(family, libraries, gpus)),
        ("seccomp", system_calls::confine(family, task.location().is_some())),
    ];
    let gaps = walls.into_iter().filter_map(|(name, outcome)| {
        outcome.err().map(|cause| format!("the jail lacks {name}: {cause:#}"))
    });
    let mut gaps: Vec<_> = gaps.collect();
    if policy == JailPolicy::Required && !gaps.is_empty() {
        bail!("{}; {WEAK_JAIL_FLAG} runs kernels all the same", gaps.join("; "));
    }
    gaps.extend(unlimited.map(|cause| format!("the jail cannot limit threads: {cause}")));
    Ok(gaps)
}
