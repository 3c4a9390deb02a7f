//! A device process's jail. It is built while the process has one thread, before any driver or image is loaded.

mod files;
mod hidden_amd_gpus;
mod libraries;
mod system_calls;

use anyhow::anyhow;
use rustix::process::Resource;
use rustix::thread::CapabilitySet;

use crate::protocol::Task;
use crate::{Family, JailPolicy, children, jail, nodes};

/// Each program keeps a file open, and a GPU driver some dozens.
const MAX_FILES: u64 = 2048;

/// Confines this process, and gives a warning for each gap that the policy accepts.
pub fn enter(family: Family, task: &Task, policy: JailPolicy) -> anyhow::Result<Vec<String>> {
    children::limit(Resource::Nofile, MAX_FILES)?;
    jail::give_up_privileges(CapabilitySet::empty())?;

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

    // This fails under a container runtime that listens to seccomp itself, so it only warns.
    let unlimited = jail::limit_threads().err();
    let walls = [
        ("a wall between GPUs", one_gpu),
        ("Landlock", files::confine(family, libraries, gpus)),
        ("seccomp", system_calls::confine(family, task.location().is_some())),
    ];
    let mut gaps = jail::accept_gaps(policy, walls)?;
    gaps.extend(unlimited.map(|cause| format!("the jail cannot limit threads: {cause}")));
    Ok(gaps)
}
