//! A thread pool that runs the blocks of a launch. Its threads live as long as the process.
//!
//! Each thread starts on its own share of the grid, whose data is probably in its cache from the
//! previous launch, and then steals from the other shares. A launch waits only for blocks that have
//! been claimed, so a core that is busy elsewhere does not delay it.

use std::cell::RefCell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use super::native::Grid;
use crate::channel::Channel;
use crate::process::crash;
use crate::waiting::{Doorbell, Spinner};

/// Block-shared arrays live on a thread's stack, so it must be large.
pub const STACK_BYTES: usize = 8 << 20;

/// A share is claimed in this many parts. That balances the load, and keeps claims cheap.
const CLAIMS_PER_SHARE: u64 = 8;

/// Gives a value its own cache lines, to avoid false sharing.
#[derive(Default)]
#[repr(align(128))]
struct CachePadded<T>(T);

struct Job {
    grid: Grid,
    /// For each thread's share: its next unclaimed block, and its end.
    shares: Vec<CachePadded<(AtomicU64, u64)>>,
    claim_blocks: u64,
    unfinished: CachePadded<AtomicU64>,
}

impl Job {
    fn new(grid: &Grid, threads: u64) -> Self {
        let blocks = grid.blocks();
        let bound = |thread| (u128::from(blocks) * u128::from(thread) / u128::from(threads)) as u64;
        Self {
            grid: grid.clone(),
            shares: (0..threads)
                .map(|t| CachePadded((AtomicU64::new(bound(t)), bound(t + 1))))
                .collect(),
            claim_blocks: blocks.div_ceil(threads * CLAIMS_PER_SHARE),
            unfinished: CachePadded(AtomicU64::new(blocks)),
        }
    }

    /// Runs blocks until all are claimed. Returns whether this thread finished the job.
    ///
    /// The first thread claims in rising order. OpenMP's reductions rely on that, as they wait for
    /// earlier blocks.
    fn work(&self, thread: usize) -> bool {
        let mut finished = 0;
        let (others, own_and_later) = self.shares.split_at(thread % self.shares.len());
        for CachePadded((next, end)) in own_and_later.iter().chain(others) {
            while next.load(Relaxed) < *end {
                let first = next.fetch_add(self.claim_blocks, Relaxed).min(*end);
                let blocks = first..(first + self.claim_blocks).min(*end);
                finished += blocks.end - blocks.start;
                self.grid.run(blocks);
            }
        }
        finished > 0 && self.unfinished.0.fetch_sub(finished, AcqRel) == finished
    }
}

struct Shared {
    channel: &'static Channel,
    job: Mutex<Option<Arc<Job>>>,
    generation: CachePadded<AtomicU64>,
    /// Each thread sleeps on its own word. The first belongs to the thread that posts jobs.
    bells: Vec<CachePadded<AtomicU32>>,
}

impl Shared {
    fn doorbell(&self, thread: usize) -> Doorbell<'_> {
        Doorbell(&self.bells[thread].0)
    }

    fn help(&self, thread: usize) -> ! {
        crash::prepare_thread();
        let (mut seen, mut spinner, mut claimed_core) = (0, Spinner::default(), 0);
        loop {
            let has_client_here = self.channel.helper_shares_core(&mut claimed_core);
            let is_new = || self.generation.0.load(Acquire) != seen;
            spinner.wait_or_sleep(self.doorbell(thread), has_client_here, is_new);
            seen = self.generation.0.load(Acquire);
            let job = self.job.lock().expect("a panic ends the process").clone();
            if job.is_some_and(|job| job.work(thread)) {
                self.doorbell(0).ring();
            }
        }
    }
}

// Only the thread that carries out commands has one.
thread_local!(static POOL: RefCell<Option<Pool>> = const { RefCell::new(None) });

/// Gives the calling thread a pool of `threads` threads, counting itself.
pub fn create(threads: usize, channel: &'static Channel) {
    POOL.set(Some(Pool::new(threads, channel)));
}

/// Runs every block of a grid: on the calling thread's pool if that is free, and otherwise alone.
#[inline]
pub fn run(grid: &Grid) {
    POOL.with(|pool| match pool.try_borrow_mut().as_deref_mut() {
        Ok(Some(pool)) => pool.run(grid),
        _ => grid.run(0..grid.blocks()),
    });
}

struct Pool {
    shared: Arc<Shared>,
    /// How many threads have been started. Each starts with the first launch that has work for it.
    started: usize,
    spinner: Spinner,
}

impl Pool {
    fn new(threads: usize, channel: &'static Channel) -> Self {
        let bells = (0..threads).map(|_| CachePadded::default()).collect();
        let shared =
            Shared { channel, job: Mutex::new(None), generation: CachePadded::default(), bells };
        Self { shared: Arc::new(shared), started: 1, spinner: Spinner::default() }
    }

    #[inline]
    fn run(&mut self, grid: &Grid) {
        match grid.blocks().min(self.shared.bells.len() as u64) {
            1 => grid.run(0..grid.blocks()),
            threads => self.share(grid, threads as usize),
        }
    }

    fn share(&mut self, grid: &Grid, threads: usize) {
        for thread in self.started..threads {
            let shared = Arc::clone(&self.shared);
            // If a helper cannot start, the others take its share.
            let _ = std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn(move || shared.help(thread));
        }
        self.started = self.started.max(threads);

        let job = Arc::new(Job::new(grid, threads as u64));
        *self.shared.job.lock().expect("a panic ends the process") = Some(Arc::clone(&job));
        self.shared.generation.0.fetch_add(1, Release);
        (1..threads).for_each(|thread| self.shared.doorbell(thread).ring());
        if !job.work(0) {
            let is_done = || job.unfinished.0.load(Acquire) == 0;
            self.spinner.wait_or_sleep(self.shared.doorbell(0), false, is_done);
        }
    }
}
