//! Mistakes in a guest's use of its mappings, and how they are explained to its user.

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Place;

/// A kind of mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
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

/// How closely offhost looks for mistakes.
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

/// One kind of mistake at one place.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    /// The kind.
    pub kind: Mistake,
    /// The place.
    #[serde(flatten)]
    pub place: Place,
    /// How often it was made.
    pub count: u64,
    /// The bytes that it wasted.
    pub bytes: u64,
    /// What is wrong and what to change.
    pub advice: String,
    /// All of the above in one line.
    pub message: String,
}

impl Finding {
    /// Puts a mistake that was made `count` times into words.
    pub fn new(kind: Mistake, place: Place, count: u64, bytes: u64) -> Self {
        let (what, advice) = match kind {
            Mistake::LeakedMapping => ("was left mapped", "give each enter an exit"),
            Mistake::LeakedAllocation => ("was never freed", "free it"),
            Mistake::RepeatedAllocation => (
                "was freed and then given device memory again",
                "keep it on the device around the loop",
            ),
            Mistake::UnusedAllocation => {
                ("had device memory, and was freed before any kernel ran", "keep it off the device")
            }
            Mistake::UnusedTransfer => (
                "was copied to the device, and overwritten or freed before any kernel ran",
                "drop that copy",
            ),
            Mistake::UninitialisedCopyBack => (
                "was copied back before any copy or kernel had written it",
                "copy it in or launch first",
            ),
            Mistake::DuplicateTransfer => (
                "was copied again with the same bytes",
                "keep it on the device, and copy it only when it changes",
            ),
            Mistake::RoundTrip => (
                "was copied back unchanged to the side that it came from",
                "copy it one way only, or keep it on the device",
            ),
            Mistake::StaleOnDevice => (
                "was changed in the guest, and a kernel got the old bytes",
                "update the device before the launch",
            ),
            Mistake::LostResult => (
                "was changed on the device, and freed without a copy back",
                "map it with `from`, or allocate it on the device if it is scratch",
            ),
            Mistake::PartialOverlap => (
                "overlaps a mapping only partly, so its update or exit did nothing",
                "name a range that lies within one mapping",
            ),
        };
        let times = if count > 1 { format!(" over {count} times") } else { String::new() };
        let message = format!("{place} {what} ({}{times}); {advice}", ByteSize(bytes));
        Self { kind, place, count, bytes, advice: format!("It {what}; {advice}."), message }
    }
}
