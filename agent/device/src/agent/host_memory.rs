//! The bound on the host memory of a GPU's process, whose driver compiles a stranger's code.
//!
//! A limit on the address space cannot serve, since drivers reserve terabytes of it. `RLIMIT_DATA`
//! makes allocations from the heap fail at the bound. It ignores shared mappings, so a thread of the
//! agent also watches the resident size, and kills the process past the bound.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal};

const CHECK_EVERY: Duration = Duration::from_millis(50);
const PAGE_BYTES: u64 = 4096;

/// The watch ends when this is dropped.
pub struct HostMemoryBound {
    bytes: u64,
    was_exceeded: Arc<AtomicBool>,
    _watching: mpsc::Sender<()>,
}

impl HostMemoryBound {
    pub fn impose(process: Pid, bytes: u64) -> io::Result<Self> {
        let most = rustix::process::getrlimit(Resource::Data).maximum.unwrap_or(bytes).min(bytes);
        let limit = Rlimit { current: Some(most), maximum: Some(most) };
        rustix::process::prlimit(Some(process), Resource::Data, limit)?;

        let sizes = ProcessMemory::open(process)?;
        let (watching, dropped) = mpsc::channel();
        let was_exceeded = Arc::new(AtomicBool::new(false));
        let verdict = Arc::clone(&was_exceeded);
        let watch = move || {
            while dropped.recv_timeout(CHECK_EVERY) == Err(RecvTimeoutError::Timeout) {
                if sizes.resident_bytes().is_some_and(|resident| resident > bytes) {
                    verdict.store(true, Ordering::SeqCst);
                    let _ = rustix::process::kill_process(process, Signal::KILL);
                }
            }
        };
        std::thread::Builder::new().name("memory limit".into()).spawn(watch)?;
        Ok(Self { bytes, was_exceeded, _watching: watching })
    }

    /// The bound, if the process was killed for exceeding it.
    pub fn exceeded(&self) -> Option<u64> {
        self.was_exceeded.load(Ordering::SeqCst).then_some(self.bytes)
    }
}

/// Reads the memory use of one process. It gives nothing once that process has been reaped, even
/// if another has its id by then.
pub struct ProcessMemory(File);

impl ProcessMemory {
    /// Starts to watch a child.
    pub fn open(process: Pid) -> io::Result<Self> {
        File::open(format!("/proc/{process}/statm")).map(Self)
    }

    /// The resident memory that is neither shared nor backed by a file.
    pub fn private_bytes(&self) -> Option<u64> {
        self.read().map(|[resident, shared]| resident.saturating_sub(shared))
    }

    fn resident_bytes(&self) -> Option<u64> {
        self.read().map(|[resident, _]| resident)
    }

    fn read(&self) -> Option<[u64; 2]> {
        let mut line = [0; 128];
        let length = self.0.read_at(&mut line, 0).ok()?;
        let mut fields = str::from_utf8(&line[..length]).ok()?.split(' ').skip(1);
        let mut next = || Some(fields.next()?.parse::<u64>().ok()? * PAGE_BYTES);
        Some([next()?, next()?])
    }
}
