//! Waiting that adapts: spin for some microseconds, yield for a millisecond, then sleep.
//!
//! Spinning answers in a tenth of a microsecond and a futex in tens of them, but a pure spin takes
//! the core from the very kernel that it waits for.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, fence};
use std::time::{Duration, Instant};

use rustix::thread::futex::{self, Flags, Timespec};

/// How long a client sleeps before it checks on the device's process and on the run.
pub const TICK: Duration = Duration::from_millis(10);

const SPINS: u32 = 64;
/// Looking more often would take a cache line back before the peer has finished writing it.
const PAUSES_PER_SPIN: u32 = 3;
const YIELD_FOR: Duration = Duration::from_millis(1);
/// Two peers whose spins always succeed would otherwise starve other runs.
const SPINS_BETWEEN_YIELDS: u32 = 4096;
/// A yield to a busy thread costs that thread's whole time slice, which is far more than a sleep
/// does. After one such yield, so many waits go without. The number grows while yields keep losing.
const WAITS_WITHOUT_YIELD: RangeInclusive<u32> = 32..=1 << 15;
const BACK_OFF_FACTOR: u32 = 8;
/// After so many waits whose yields all came back at once, the machine counts as idle again.
const QUICK_WAITS_WHEN_IDLE: u32 = 64;

/// The values of a [`Doorbell`].
const AWAKE: u32 = 0;
const ASLEEP: u32 = 1;
/// The sleeper wakes by itself within a [`TICK`], so it is woken only by a peer that waits for it.
const NAPPING: u32 = 2;

/// libc reads it from the thread's own memory, where rustix would make a system call in the jail.
#[inline]
#[allow(unsafe_code)]
pub fn current_core() -> u32 {
    // SAFETY: it takes no argument and has no precondition.
    unsafe { libc::sched_getcpu() as u32 }
}

/// A futex on which threads sleep. Their peer makes the system call only if one is asleep.
#[derive(Clone, Copy)]
pub struct Doorbell<'a>(pub &'a AtomicU32);

impl Doorbell<'_> {
    /// Whether the thread sleeps. Call it after making the thread's condition true.
    #[inline]
    pub fn has_sleeper(self) -> bool {
        // Pairs with the fence in `sleep`: either this sees the flag, or that sees the condition.
        fence(SeqCst);
        self.0.load(Relaxed) != AWAKE
    }

    #[inline]
    pub fn ring(self) {
        if self.has_sleeper() {
            self.wake();
        }
    }

    /// Rings without the fence, which costs as much as the rest of a launch. That can miss a
    /// sleeper, so the sleeper must use [`Self::sleep_until`], and a wait for it must ring first.
    #[inline]
    pub fn ring_lightly(self) {
        if self.0.load(Relaxed) == ASLEEP {
            self.wake();
        }
    }

    #[cold]
    fn wake(self) {
        self.0.store(AWAKE, Relaxed);
        let _ = futex::wake(self.0, Flags::empty(), i32::MAX.cast_unsigned());
    }

    /// Sleeps until `ready`. With `may_nap`, a light ring does not wake it at first.
    #[cold]
    pub fn sleep_until(self, may_nap: bool, ready: impl Fn() -> bool) {
        if may_nap {
            self.sleep_as(NAPPING, Some(TICK), &ready);
        }
        while !ready() {
            // A light ring that was missed is noticed when this first sleep ends.
            self.sleep_as(ASLEEP, Some(TICK), &ready);
            if self.0.load(Relaxed) == ASLEEP {
                self.sleep_as(ASLEEP, None, &ready);
            }
        }
        self.0.store(AWAKE, Relaxed);
    }

    /// Sleeps until rung or for a [`TICK`], unless `ready`. It leaves the flag raised, since
    /// another thread may still sleep.
    pub fn sleep_briefly(self, ready: impl FnOnce() -> bool) {
        self.sleep_as(ASLEEP, Some(TICK), ready);
    }

    fn sleep_as(self, state: u32, limit: Option<Duration>, ready: impl FnOnce() -> bool) {
        self.0.store(state, SeqCst);
        fence(SeqCst);
        if !ready() {
            let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
            let _ = futex::wait(self.0, Flags::empty(), state, limit.as_ref());
        }
    }
}

/// The part of a wait that stays awake.
#[derive(Default)]
pub struct Spinner {
    spins_since_yield: u32,
    waits_without_yield: u32,
    /// What that count last started from, or 0 on an idle machine.
    back_off: u32,
    quick_waits: u32,
}

impl Spinner {
    /// Returns whether `ready` came true before it was time to sleep. Spinning cannot help while
    /// the peer needs this very core.
    #[inline(always)]
    pub fn wait(&mut self, peer_is_here: bool, mut ready: impl FnMut() -> bool) -> bool {
        if !peer_is_here && self.spins_since_yield < SPINS_BETWEEN_YIELDS {
            for _ in 0..SPINS {
                if ready() {
                    return true;
                }
                self.spins_since_yield += 1;
                (0..PAUSES_PER_SPIN).for_each(|_| std::hint::spin_loop());
            }
        }
        self.spins_since_yield = 0;
        self.yield_until(ready)
    }

    #[inline(never)]
    fn yield_until(&mut self, mut ready: impl FnMut() -> bool) -> bool {
        if let Some(left) = self.waits_without_yield.checked_sub(1) {
            self.waits_without_yield = left;
            return ready();
        }
        let (start, mut waited) = (Instant::now(), Duration::ZERO);
        while !ready() {
            if waited > YIELD_FOR {
                return false;
            }
            std::thread::yield_now();
            let before = std::mem::replace(&mut waited, start.elapsed());
            if waited - before > YIELD_FOR {
                let (least, most) = WAITS_WITHOUT_YIELD.into_inner();
                self.back_off = (self.back_off * BACK_OFF_FACTOR).clamp(least, most);
                (self.waits_without_yield, self.quick_waits) = (self.back_off, 0);
                return ready();
            }
        }
        self.quick_waits += u32::from(!waited.is_zero());
        if self.quick_waits == QUICK_WAITS_WHEN_IDLE {
            (self.back_off, self.quick_waits) = (0, 0);
        }
        true
    }

    /// Waits for as long as it takes, with nothing else to watch.
    #[inline(always)]
    pub fn wait_or_sleep(
        &mut self,
        doorbell: Doorbell<'_>,
        peer_is_here: bool,
        ready: impl Fn() -> bool,
    ) {
        if !self.wait(peer_is_here, &ready) {
            // Woken for each command, it would take the core from a peer that has more to post.
            doorbell.sleep_until(peer_is_here && self.waits_without_yield > 0, ready);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_has_lost_its_core_goes_to_sleep_without_yielding() {
        let (mut spinner, mut looks) = (Spinner::default(), 0);
        // To the spinner, a slow look is the same as a yield after which another thread ran for long.
        assert!(!spinner.wait(true, || {
            std::thread::sleep(2 * YIELD_FOR);
            false
        }));
        for _ in 0..*WAITS_WITHOUT_YIELD.start() {
            spinner.wait(true, || {
                looks += 1;
                false
            });
        }
        assert_eq!(looks, *WAITS_WITHOUT_YIELD.start());

        let mut answers = [false, true].into_iter();
        assert!(spinner.wait(true, || answers.next().unwrap()));
    }
}
