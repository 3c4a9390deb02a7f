//! Runs one block. Its warps take turns on one core, and synchronise at barriers.

use std::sync::atomic::Ordering::Relaxed;

use super::spaces::Spaces;
use super::warp::{Located, State, Strand, Warp};
use super::{Grid, LANES, each, volume};
use crate::error::Mistake;
use crate::instructions::{Barrier, Operation};
use crate::program::Program;
use crate::{Cause, Fault};

pub const BARRIERS: usize = 16;

/// The state of one barrier. A warp arrives when all of its live lanes have, and counts as 32
/// threads however many those are.
#[derive(Clone, Copy, Default)]
struct Meeting {
    warp_count: u32,
    /// The mask of the warps that wait.
    waiting: u32,
    /// `None` means all threads that have not exited.
    expected_threads: Option<u32>,
    ayes: u32,
    noes: u32,
}

/// The state of a running block. A core reuses it for block after block, to avoid allocations.
pub struct Block<'a> {
    spaces: Spaces<'a>,
    warps: Vec<Warp<'a>>,
    /// The mask of the warps that have not exited.
    living: u32,
    meetings: [Meeting; BARRIERS],
}

fn barrier_of<'a>(program: &'a Program, strand: &Strand) -> &'a Barrier {
    match &program.instructions[strand.frame.at as usize].operation {
        Operation::Barrier(barrier) => barrier,
        _ => unreachable!("a strand that waits at a barrier stands before its instruction"),
    }
}

impl<'a> Block<'a> {
    pub fn new(grid: &'a Grid<'a>, core: u32) -> Self {
        let warps = 0..volume(grid.launch.block).div_ceil(LANES as u64) as u32;
        let warps = warps.map(|warp| Warp::new(grid, core, warp)).collect();
        Self { spaces: Spaces::new(grid), warps, living: 0, meetings: Default::default() }
    }

    pub fn run(&mut self, index: [u32; 3], between_turns: &mut dyn FnMut()) -> Result<(), Fault> {
        let grid = self.spaces.grid;
        self.spaces.begin_block();
        self.meetings = Default::default();
        self.living = u32::MAX >> (32 - self.warps.len());
        for warp in &mut self.warps {
            warp.start(grid.kernel.function, index).map_err(|located| fault(warp, located))?;
        }
        // Stop if another block has failed, because this one may be waiting for it.
        while self.living != 0 && !grid.has_failed.load(Relaxed) {
            between_turns();
            if grid.options.should_stop.is_some_and(|should_stop| should_stop()) {
                return Err(self.blame_first(Cause::Other, "was stopped".into()));
            }
            if grid.options.is_cooperative {
                // There may be more blocks than cores, and this one may be spinning for another.
                std::thread::yield_now();
            }
            let mut has_moved = false;
            for number in each(self.living) {
                let warp = &mut self.warps[number];
                has_moved |=
                    warp.take_turn(&mut self.spaces).map_err(|located| fault(warp, located))?;
                self.living &= !(u32::from(warp.alive == 0) << number);
                has_moved |= self.arrive(number);
            }
            // A warp that has exited is no longer waited for.
            if !(0..BARRIERS)
                .fold(has_moved, |has_moved, barrier| self.release(barrier) || has_moved)
            {
                return Err(self.deadlock());
            }
        }
        Ok(())
    }

    /// Registers a warp at its barrier, if all its lanes are there. Returns whether it did.
    fn arrive(&mut self, number: usize) -> bool {
        let warp = &mut self.warps[number];
        let Some(state @ State::AtBarrier(barrier)) =
            warp.strands.first().map(|strand| strand.state)
        else {
            return false;
        };
        let meeting = &mut self.meetings[barrier];
        if meeting.waiting >> number & 1 == 1
            || warp.strands.iter().any(|strand| strand.state != state)
        {
            return false;
        }
        meeting.warp_count = meeting.warp_count.saturating_add(1);
        let mut strands = std::mem::take(&mut warp.strands);
        for strand in &mut strands {
            let Barrier { threads, waits, reduction, .. } = barrier_of(warp.program, strand);
            let lanes = warp.lanes(&strand.frame, strand.mask, &mut self.spaces);
            meeting.expected_threads =
                threads.map(|threads| lanes.row(threads)[strand.first()] as u32);
            let ayes = reduction.as_ref().map_or(0, |reduction| lanes.holding(reduction.condition));
            meeting.ayes = meeting.ayes.wrapping_add((strand.mask & ayes).count_ones());
            meeting.noes = meeting.noes.wrapping_add((strand.mask & !ayes).count_ones());
            match waits {
                true => meeting.waiting |= 1 << number,
                false => strand.advance(),
            }
        }
        warp.strands = strands;
        self.release(barrier);
        true
    }

    /// Lets the waiting warps go on if the barrier is complete. Returns whether it was.
    fn release(&mut self, barrier: usize) -> bool {
        let meeting = self.meetings[barrier];
        if meeting.warp_count == 0
            || meeting.warp_count.saturating_mul(LANES as u32) < self.expected_threads(&meeting)
        {
            return false;
        }
        self.meetings[barrier] = Meeting::default();
        for number in each(meeting.waiting) {
            let warp = &mut self.warps[number];
            let mut strands = std::mem::take(&mut warp.strands);
            for strand in
                strands.iter_mut().filter(|strand| strand.state == State::AtBarrier(barrier))
            {
                if let Some(reduction) = &barrier_of(warp.program, strand).reduction {
                    let outcome = [(reduction.outcome)(meeting.ayes, meeting.noes); LANES];
                    warp.lanes(&strand.frame, strand.mask, &mut self.spaces)
                        .write(reduction.result, &outcome);
                }
                strand.advance();
            }
            warp.strands = strands;
        }
        true
    }

    fn expected_threads(&self, meeting: &Meeting) -> u32 {
        meeting.expected_threads.unwrap_or(self.living.count_ones() * LANES as u32)
    }

    fn strands(&self) -> impl Iterator<Item = (&Warp<'a>, &Strand)> {
        self.warps.iter().flat_map(|warp| warp.strands.iter().map(move |strand| (warp, strand)))
    }

    #[cold]
    fn blame_first(&self, cause: Cause, deed: String) -> Fault {
        let (warp, strand) = self.strands().next().expect("a living lane is in a strand");
        let mistake = Box::new(Mistake { cause, lane: strand.first(), deed });
        fault(warp, (mistake, strand.reported_at(warp.program)))
    }

    #[cold]
    fn deadlock(&self) -> Fault {
        let mut waiters = self.strands();
        let (warp, strand) = waiters.next().expect("a living lane is in a strand");
        let awaited = match strand.state {
            State::AtBarrier(barrier) => {
                format!(
                    "at barrier {barrier} for {} threads",
                    self.expected_threads(&self.meetings[barrier])
                )
            }
            State::Exchanging(mask) => format!("for the lanes {mask:#010x} of its warp"),
            _ => "for the rest of its warp".into(),
        };
        let reason = match waiters.find(|(_, other)| other.state != strand.state) {
            Some((_, other)) => {
                format!("others wait at {}", warp.program.places.describe(other.frame.at as usize))
            }
            None => "no more will come".into(),
        };
        self.blame_first(Cause::Deadlock, format!("waits {awaited}, but {reason}"))
    }
}

#[cold]
fn fault(warp: &Warp<'_>, (mistake, instruction): Located) -> Fault {
    let Mistake { cause, lane, deed } = *mistake;
    let (block, thread) =
        (warp.position.block, warp.position.threads.map(|axis| axis[lane] as u32));
    Fault { cause, deed, place: warp.program.places.describe(instruction as usize), block, thread }
}
