//! The files that a device process may open, enforced by Landlock.

use std::path::{Path, PathBuf};

use landlock::PathFd;

use crate::jail::{FileRules, Rights};
use crate::{Family, nodes};

/// What the dynamic loader needs.
const LIBRARIES: [&str; 6] =
    ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache"];

/// What libc and libomp count cores by.
const TOPOLOGY: [&str; 1] = ["/sys/devices/system/cpu"];

/// What NVIDIA's driver reads as it starts.
const NVIDIA_FACTS: [&str; 17] = [
    "/proc/self",
    "/proc/cpuinfo",
    "/proc/devices",
    "/proc/driver/nvidia",
    "/proc/driver/nvidia-uvm",
    "/proc/meminfo",
    "/proc/modules",
    "/proc/sys/vm",
    "/sys/bus/pci",
    "/sys/devices",
    "/sys/module",
    "/dev/urandom",
    // A process proves that it may use a MIG instance by opening its files here.
    "/dev/nvidia-caps",
    "/proc/driver/nvidia-caps",
    "/usr/share/nvidia",
    // Where container runtimes put the driver.
    "/usr/local/nvidia",
    "/usr/local/cuda/compat",
];

/// What AMD's runtime reads as it starts, with the libraries beneath it.
const AMD_FACTS: [&str; 9] = [
    "/proc/self",
    "/proc/cpuinfo",
    "/proc/meminfo",
    // The GPUs' topology, the NUMA nodes, and the PCI devices that libdrm looks up.
    "/sys/devices",
    "/sys/bus/pci",
    "/sys/module/amdgpu",
    "/dev/random",
    "/dev/urandom",
    // Product names.
    "/usr/share/libdrm",
];

/// `libraries` are the driver's, and `gpus` the nodes of the GPUs that the process may open.
pub fn confine(family: Family, libraries: Vec<PathBuf>, gpus: Vec<PathBuf>) -> anyhow::Result<()> {
    let (mut readable, mut writable) = (libraries, gpus);
    readable.extend(LIBRARIES.iter().chain(&TOPOLOGY).map(Into::into));
    writable.extend(nodes::shared(family).iter().map(Into::into));
    match family {
        Family::Cpu | Family::Sim => {}
        Family::Cuda => {
            readable.extend(NVIDIA_FACTS.map(Into::into));
            // The driver names its threads there, and fails if it cannot.
            writable.push("/proc/self/task".into());
        }
        Family::Hsa => {
            readable.extend(AMD_FACTS.map(Into::into));
            readable.extend(entries_named(Path::new("/opt"), &["rocm", "amdgpu"]));
        }
    }
    if !family.is_on_host() {
        // A rule holds on to an inode, but /proc makes new ones for an entry that is not in use.
        std::mem::forget(PathFd::new("/proc/self/task"));
    }

    FileRules::new()?
        .allow_paths(readable, Rights::Read)?
        .allow_paths(writable, Rights::Write)?
        .enforce()
}

pub fn entries_named(folder: &Path, prefixes: &[&str]) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let wanted = |name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
    entries.filter(|e| e.file_name().to_str().is_some_and(wanted)).map(|e| e.path()).collect()
}
