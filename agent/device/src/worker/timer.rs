//! Times copies. Reading the clock twice costs more than a small copy, so those are sampled.

use std::time::Instant;

use offhost_core::Nanoseconds;

const LARGE_BYTES: usize = 256 << 10;
/// A short program gets exact figures.
const EXACT_SMALL_COPIES: u64 = 256;
/// A prime, so that it falls on each copy of a loop in turn.
const PERIOD: u64 = 61;

/// Which copies are timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyTiming {
    /// None.
    Off,
    /// The large ones, and a sample of the small ones.
    Sampled,
    /// All.
    Exact,
}

pub struct CopyTimer {
    timing: CopyTiming,
    small_copies: u64,
}

/// How many copies one stands for; 0 if it is not timed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Weight(pub u64);

impl CopyTimer {
    pub fn new(timing: CopyTiming) -> Self {
        Self { timing, small_copies: 0 }
    }

    #[inline]
    pub fn weigh(&mut self, length: usize) -> Weight {
        if self.timing != CopyTiming::Sampled || length >= LARGE_BYTES {
            return Weight(u64::from(self.timing != CopyTiming::Off));
        }
        self.small_copies += 1;
        Weight(match self.small_copies {
            ..=EXACT_SMALL_COPIES => 1,
            count if count % PERIOD == 0 => PERIOD,
            _ => 0,
        })
    }
}

impl Weight {
    /// Starts the clock, and returns what stops it.
    #[inline]
    pub fn start(self) -> impl FnOnce() -> Nanoseconds {
        let start = (self.0 > 0).then(Instant::now);
        move || start.map_or(0, |start| start.elapsed().as_nanos() as u64 * self.0)
    }
}
