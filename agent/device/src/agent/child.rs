//! A device process, as the operating system sees it.

use std::ffi::OsString;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, ExitStatus};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytesize::ByteSize;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::Pid;
use rustix::thread::CpuSet;

use super::Lease;
use super::diagnostics::Diagnostics;
use super::host_memory::HostMemoryBound;
use crate::protocol::Location;
use crate::{Family, children, protocol, threads};

/// What an operator may set to choose among GPUs.
const CUDA_VARIABLES: [&str; 2] = ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"];
/// The same for AMD's, and to have one pass for a model that ROCm supports.
const HSA_VARIABLES: [&str; 2] = ["ROCR_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION"];

/// Those of the variables that are set, and the path to the driver.
fn passed_on(names: [&'static str; 2]) -> impl Iterator<Item = (&'static str, OsString)> {
    names.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))).chain(library_path())
}

/// Where the operator keeps a driver. The process starts in another folder than the agent.
fn library_path() -> Option<(&'static str, OsString)> {
    const NAME: &str = "LD_LIBRARY_PATH";
    let folders = std::env::var_os(NAME)?;
    let folders = std::env::split_paths(&folders).flat_map(std::path::absolute);
    Some((NAME, std::env::join_paths(folders).ok()?))
}

/// Killed when dropped.
pub struct Child {
    process: Option<process::Child>,
    socket: OwnedFd,
    memory_bound: Option<HostMemoryBound>,
    pub diagnostics: Option<Diagnostics>,
    pub lease: Option<Lease>,
}

impl Child {
    pub fn spawn(family: Family, location: Option<&Location>) -> io::Result<Self> {
        let (kind, flags) = (SocketType::STREAM, SocketFlags::CLOEXEC);
        let (socket, theirs) = rustix::net::socketpair(AddressFamily::UNIX, kind, flags, None)?;

        let mut command = children::command(crate::ROLE);
        command.stdin(theirs);
        match family {
            // Each further arena would take 64 MiB of the process's limited address space.
            Family::Cpu | Family::Sim => command.env("MALLOC_ARENA_MAX", "2"),
            // The driver's cache of compiled PTX would carry bytes from one run to another.
            Family::Cuda => command.env("CUDA_CACHE_DISABLE", "1").envs(passed_on(CUDA_VARIABLES)),
            // With XNACK, a kernel could page in any memory of its process.
            Family::Hsa => command.env("HSA_XNACK", "0").envs(passed_on(HSA_VARIABLES)),
        };
        // The operator's choice counts GPUs that this process cannot see.
        match (family, location) {
            (Family::Cuda, Some(gpu)) => _ = command.env("CUDA_VISIBLE_DEVICES", &gpu.identity),
            (Family::Hsa, Some(_)) => _ = command.env_remove("ROCR_VISIBLE_DEVICES"),
            _ => {}
        }
        let diagnostics = Diagnostics::if_wanted(family)?;
        if let Some(diagnostics) = &diagnostics {
            // Without the variable, AMD's runtime keeps even its errors to itself.
            command.stderr(diagnostics.writer()?).env("HSAKMT_DEBUG_LEVEL", "4");
        }
        let process = children::spawn(command)?;
        let id = process.id();
        let child =
            Self { process: Some(process), socket, memory_bound: None, diagnostics, lease: None };
        threads::supervise(child.socket.try_clone()?, id)?;
        Ok(child)
    }

    pub fn send_file(&self, file: BorrowedFd<'_>) -> io::Result<()> {
        protocol::send_file(&self.socket, file)
    }

    /// Keeps the process, and the threads that it starts later, to `count` cores.
    pub fn confine(&self, count: usize) -> io::Result<()> {
        /// Successive processes get different cores.
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let allowed = rustix::thread::sched_getaffinity(None)?;
        let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
        let Some(process) = self.process.as_ref().filter(|_| count < cores.len()) else {
            return Ok(());
        };
        let first = NEXT.fetch_add(count, Ordering::Relaxed) % cores.len();
        let mut chosen = CpuSet::new();
        cores.iter().cycle().skip(first).take(count).for_each(|&core| chosen.set(core));
        Ok(rustix::thread::sched_setaffinity(Some(Pid::from_child(process)), &chosen)?)
    }

    pub fn bound_host_memory(&mut self, bytes: u64) -> io::Result<()> {
        let process = self.process.as_ref().map(Pid::from_child);
        self.memory_bound = process.map(|id| HostMemoryBound::impose(id, bytes)).transpose()?;
        Ok(())
    }

    #[allow(unsafe_code)]
    pub fn cpu_time(&self) -> Option<Duration> {
        let process = self.process.as_ref()?.id().cast_signed();
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each call writes only to the local that it is given.
        let is_read = unsafe {
            libc::clock_getcpuclockid(process, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.as_mut()?.try_wait().ok()?
    }

    /// How the process ended, in words.
    pub fn describe_end(&self, status: ExitStatus, fault_address: Option<u64>) -> String {
        if let Some(bound) = self.memory_bound.as_ref().and_then(HostMemoryBound::exceeded) {
            return format!("its process took more than {} of host memory", ByteSize(bound));
        }
        let at =
            fault_address.map(|address| format!(" at address {address:#x}")).unwrap_or_default();
        match status.signal() {
            Some(libc::SIGSEGV) => format!("segmentation fault{at}"),
            Some(libc::SIGBUS) => format!("bus error{at}"),
            Some(libc::SIGILL) => "illegal instruction or trap".to_owned(),
            Some(libc::SIGFPE) => "integer division by zero or overflow".to_owned(),
            Some(libc::SIGABRT) => "aborted".to_owned(),
            Some(libc::SIGKILL) => "its process was killed, perhaps for lack of memory".to_owned(),
            _ => format!("its process ended ({status})"),
        }
    }

    /// Returns at once: a GPU driver can take long to let a killed process go.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            self.memory_bound = None;
            self.diagnostics.iter_mut().for_each(Diagnostics::log);
            let lease = self.lease.take();
            let reap = move || (process.wait(), drop(lease));
            let _ = std::thread::Builder::new().name("reaper".into()).spawn(reap);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}
