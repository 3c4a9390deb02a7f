//! A run's memory in the agent: the guest's own, and the records that are kept on its behalf.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use bytesize::ByteSize;

use crate::{Error, Result, Tally};

/// A collection is charged in steps of this size, so that most records cost only a comparison.
const STEP_BYTES: u64 = 4096;

/// The one limit that a guest and all its devices share. Its clones are the same budget.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Account>);

#[derive(Debug)]
struct Account {
    limit: u64,
    setting: &'static str,
    used: AtomicU64,
    peak: AtomicU64,
    has_left_out_notes: AtomicBool,
}

impl Budget {
    /// `setting` is the flag or field that raises the limit, for messages.
    pub fn new(limit: u64, setting: &'static str) -> Self {
        let (used, peak, has_left_out_notes) = Default::default();
        Self(Arc::new(Account { limit, setting, used, peak, has_left_out_notes }))
    }

    /// A budget that refuses nothing.
    pub fn unlimited() -> Self {
        Self::new(u64::MAX, "nothing")
    }

    /// The limit.
    pub fn limit(&self) -> u64 {
        self.0.limit
    }

    /// The flag or field that raises it.
    pub fn setting(&self) -> &'static str {
        self.0.setting
    }

    /// What all charges take together.
    pub fn used(&self) -> u64 {
        self.0.used.load(Relaxed)
    }

    /// The most that they ever took.
    pub fn peak(&self) -> u64 {
        self.0.peak.load(Relaxed)
    }

    /// What they leave.
    pub fn room(&self) -> u64 {
        self.limit() - self.used()
    }

    /// Whether [`Charge::cover_notes`] has ever said no.
    pub fn has_left_out_notes(&self) -> bool {
        self.0.has_left_out_notes.load(Relaxed)
    }

    /// An empty charge. `what` names its records in a message.
    pub fn charge(&self, what: &'static str) -> Charge {
        Charge { budget: self.clone(), what, bytes: Tally::default() }
    }

    fn take(&self, bytes: u64) -> bool {
        let add = |used: u64| used.checked_add(bytes).filter(|&total| total <= self.limit());
        let before = self.0.used.fetch_update(Relaxed, Relaxed, add);
        before.map(|before| self.0.peak.fetch_max(before + bytes, Relaxed)).is_ok()
    }
}

/// A part of a budget, which goes back when this is dropped. Only the run's own thread raises it.
#[derive(Debug)]
pub struct Charge {
    budget: Budget,
    what: &'static str,
    bytes: Tally,
}

impl Charge {
    /// What it takes.
    pub fn bytes(&self) -> u64 {
        self.bytes.get()
    }

    /// Raises it by `bytes`.
    pub fn add(&self, bytes: usize) -> Result<()> {
        if !self.budget.take(bytes as u64) {
            return Err(self.refusal());
        }
        self.bytes.add(bytes as u64);
        Ok(())
    }

    /// Raises it to at least `bytes`. It never falls, since a collection keeps the room that it
    /// once needed.
    #[inline]
    pub fn cover(&self, bytes: usize) -> Result<()> {
        if bytes as u64 <= self.bytes() { Ok(()) } else { self.add(self.shortfall(bytes)) }
    }

    /// The same for notes that the run can do without, and says whether they may be kept. They
    /// leave as much room as they take, so that watching a run does not starve it.
    #[inline]
    pub fn cover_notes(&self, bytes: usize) -> bool {
        bytes as u64 <= self.bytes() || self.raise_for_notes(bytes)
    }

    #[cold]
    fn raise_for_notes(&self, bytes: usize) -> bool {
        let more = self.shortfall(bytes);
        let is_covered = (bytes + more) as u64 <= self.budget.room() && self.add(more).is_ok();
        self.budget.0.has_left_out_notes.fetch_or(!is_covered, Relaxed);
        is_covered
    }

    #[cold]
    fn shortfall(&self, bytes: usize) -> usize {
        (bytes as u64 - self.bytes()).next_multiple_of(STEP_BYTES) as usize
    }

    #[cold]
    fn refusal(&self) -> Error {
        error!(
            OutOfMemory,
            "no room in the run's memory for the records of its {}, with {} in use and a limit of \
             {}; {} sets it",
            self.what,
            ByteSize(self.budget.used()),
            ByteSize(self.budget.limit()),
            self.budget.setting()
        )
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.0.used.fetch_sub(self.bytes(), Relaxed);
    }
}
