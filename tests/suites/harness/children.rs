//! Finds the processes that offhost has started.

use std::fs;

use rustix::process::Pid;

/// A child of an `offhost` process.
#[derive(Debug)]
pub struct ChildProcess {
    pub id: Pid,
}

impl ChildProcess {
    /// Its `status` in /proc, which is empty once it is gone.
    pub fn status(&self) -> String {
        self.read("status")
    }

    pub fn has_ended(&self) -> bool {
        let status = self.status();
        status.is_empty() || status.contains("State:\tZ")
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.id)).unwrap_or_default()
    }
}

/// The children of `parent` in a role: "worker", "device" or "compiler", or "" for all.
pub fn children_of(parent: u32, role: &str) -> Vec<ChildProcess> {
    let parent = format!("\nPPid:\t{parent}\n");
    let names = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name());
    let ids = names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?));
    ids.map(|id| ChildProcess { id })
        .filter(|child| child.status().contains(&parent) && child.read("cmdline").contains(role))
        .collect()
}
