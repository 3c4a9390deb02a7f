//! Keeps traces and findings from using up the memory that the run itself needs.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};

/// Optional records always leave this much of the process's memory limit free.
const MARGIN_BYTES: usize = 24 << 20;
/// Growth is granted in steps of at least this size, so that most records cost one comparison.
const STEP_BYTES: usize = 1 << 20;

/// A worker serves one run, so one flag for the process is enough.
static HAS_RUN_OUT: AtomicBool = AtomicBool::new(false);

/// Decides whether a collection of optional records may grow.
#[derive(Default)]
pub struct Headroom {
    granted_bytes: usize,
    is_exhausted: bool,
}

impl Headroom {
    /// Whether the collection may take `bytes` in all. It may if as much again would still be free.
    #[inline]
    pub fn allows(&mut self, bytes: usize) -> bool {
        bytes <= self.granted_bytes || !self.is_exhausted && self.grant(bytes)
    }

    /// Whether any collection of this process has been refused.
    pub fn has_run_out() -> bool {
        HAS_RUN_OUT.load(Ordering::Relaxed)
    }

    /// Asks the allocator, since only it knows what is left. The trial's pages are never touched.
    #[cold]
    fn grant(&mut self, bytes: usize) -> bool {
        let wanted = bytes + STEP_BYTES.max(bytes / 8);
        let mut trial = Vec::<u8>::new();
        self.is_exhausted = trial.try_reserve_exact(2 * wanted + MARGIN_BYTES).is_err();
        black_box(&trial);
        match self.is_exhausted {
            true => HAS_RUN_OUT.store(true, Ordering::Relaxed),
            false => self.granted_bytes = wanted,
        }
        !self.is_exhausted
    }
}
