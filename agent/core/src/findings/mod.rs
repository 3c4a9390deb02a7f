//! Mistakes in a guest's use of its mappings.

mod contents;
mod usage;

pub use contents::{Contents, Probe};
use serde::{Deserialize, Serialize};
pub use usage::Usage;

use crate::SiteId;

/// A kind of mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mistake {
    /// A counted mapping was never exited.
    LeakedMapping,
    /// A range was mapped again, by the same line, after it had been freed.
    RepeatedAllocation,
    /// The device did no work in a mapping's whole life.
    UnusedAllocation,
    /// Bytes were copied to the device, and overwritten or freed before it did any work.
    UnusedTransfer,
    /// Bytes were copied from a mapping that nothing can have written.
    UninitialisedCopyBack,
    /// A range was copied the same way again, with the same bytes.
    DuplicateTransfer,
    /// A range was copied back the way it came, with the same bytes.
    RoundTrip,
    /// The guest changed bytes that it had copied to the device, and launched without an update.
    StaleOnDevice,
    /// The device changed bytes that were freed without a copy back.
    LostResult,
    /// An exit or an update overlapped a mapping only partly, and so did nothing.
    PartialOverlap,
    /// A named allocation was never freed.
    LeakedAllocation,
}

impl Mistake {
    /// All of them, in the order of their numbers.
    pub const ALL: [Self; 11] = [
        Self::LeakedMapping,
        Self::RepeatedAllocation,
        Self::UnusedAllocation,
        Self::UnusedTransfer,
        Self::UninitialisedCopyBack,
        Self::DuplicateTransfer,
        Self::RoundTrip,
        Self::StaleOnDevice,
        Self::LostResult,
        Self::PartialOverlap,
        Self::LeakedAllocation,
    ];
}

/// How closely a context looks for mistakes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scrutiny {
    /// Not at all.
    Off,
    /// At the order of maps, copies and launches, which costs next to nothing.
    #[default]
    Usage,
    /// At the bytes too. This reads device memory back, and so waits for the device.
    Contents,
}

/// Takes a mistake, the item that made it, and its bytes.
pub trait Accuse: FnMut(Mistake, SiteId, u64) {}

impl<F: FnMut(Mistake, SiteId, u64)> Accuse for F {}
