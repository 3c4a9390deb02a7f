//! The one consumer of the core's events, on the run's own thread.

use std::mem::offset_of;
use std::sync::Arc;
use std::time::Instant;

use offhost_core::{
    Budget, Charge, Direction, Event, Mistake, Scrutiny, Sink, SiteId, Sites, Slab, Tally,
};

use super::{Observer, Source};
use crate::Counters;

/// The account of copies by device address, which have no site.
pub const BY_ADDRESS: usize = 0;
/// That of all sites after the first `OWN_ACCOUNTS`.
pub const OTHER_SITES: usize = 1;
/// That of the first site.
pub const FIRST_SITE: usize = 2;
const OWN_ACCOUNTS: usize = 1 << 16;

/// What one site has done.
#[derive(Default)]
pub struct Account {
    /// The count, bytes and time of copies in each direction.
    pub flows: [[Tally; 3]; 2],
    pub is_implicit: Tally,
    /// The count and bytes of each mistake.
    pub mistakes: [[Tally; 2]; Mistake::ALL.len()],
}

pub struct Recorder {
    observer: Arc<Observer>,
    accounts: Slab<Account>,
    keeps_accounts: bool,
    is_traced: bool,
    trace_charge: Charge,
    start: Instant,
}

macro_rules! counter {
    ($recorder:ident.$name:ident) => {
        $recorder.observer.counters[offset_of!(Counters, $name) / size_of::<u64>()]
    };
}

#[inline]
fn account_of(site: SiteId) -> usize {
    if site.index() < OWN_ACCOUNTS { FIRST_SITE + site.index() } else { OTHER_SITES }
}

impl Recorder {
    pub fn start(observer: Arc<Observer>, sites: &Sites, budget: &Budget) -> Self {
        let (accounts, start) = (Slab::default(), Instant::now());
        *observer.source.lock() =
            Some(Source { start, sites: sites.reader(), accounts: accounts.reader() });
        Self {
            keeps_accounts: observer.scrutiny != Scrutiny::Off,
            is_traced: observer.is_traced(),
            trace_charge: budget.charge("trace"),
            observer,
            accounts,
            start,
        }
    }

    pub fn counters(&self) -> Counters {
        self.observer.counters()
    }

    #[inline(always)]
    fn count_copy(
        &mut self,
        account: usize,
        direction: Direction,
        length: u64,
        time: u64,
        is_implicit: bool,
    ) {
        let (copies, bytes) = match direction {
            Direction::ToDevice => {
                (&counter!(self.copies_to_device), &counter!(self.bytes_to_device))
            }
            Direction::FromDevice => {
                (&counter!(self.copies_from_device), &counter!(self.bytes_from_device))
            }
        };
        copies.add(1);
        bytes.add(length);
        if self.keeps_accounts {
            let account = self.accounts.reach(account);
            let [copies, bytes, nanoseconds] = &account.flows[direction as usize];
            copies.add(1);
            bytes.add(length);
            nanoseconds.add(time);
            if is_implicit {
                account.is_implicit.set(1);
            }
        }
    }

    #[cold]
    fn trace(&self, device: u8, event: Event<'_>) {
        let now = self.start.elapsed().as_nanos() as u64;
        self.observer
            .trace
            .iter()
            .for_each(|trace| trace.lock().add(now, device, event, &self.trace_charge));
    }
}

impl Sink for Recorder {
    /// Inlined, so that each place keeps only the arm of its own event.
    #[inline(always)]
    fn record(&mut self, device: u8, event: Event<'_>) {
        match event {
            Event::Mapped(_) => counter!(self.mappings_created).add(1),
            Event::Synchronised { direction, range, site, is_implicit, time } => {
                self.count_copy(account_of(site), direction, range.length(), time, is_implicit);
            }
            Event::Copied { direction, length, time } => {
                self.count_copy(BY_ADDRESS, direction, length, time, false)
            }
            Event::Attached { written: true } => counter!(self.pointer_updates).add(1),
            Event::Attached { written: false } => counter!(self.pointer_updates_skipped).add(1),
            Event::SymbolLookedUp { cached } => {
                counter!(self.symbol_lookups).add(1);
                counter!(self.symbol_cache_hits).add(cached.into());
            }
            Event::Launched(_) => counter!(self.launches).add(1),
            Event::Found { mistake, site, bytes } => {
                let [count, total] =
                    &self.accounts.reach(account_of(site)).mistakes[mistake as usize];
                count.add(1);
                total.add(bytes);
            }
            Event::Unmapped(_) | Event::ClockStarted | Event::Ran { .. } => {}
        }
        if self.is_traced {
            self.trace(device, event);
        }
    }
}
