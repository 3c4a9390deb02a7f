//! Mistakes in words.

use bytesize::ByteSize;
use offhost_core::Mistake;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Place;

/// One kind of mistake at one place.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    /// The kind, such as `leaked_mapping`.
    #[schema(value_type = String)]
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
    pub(super) fn new(kind: Mistake, place: Place, count: u64, bytes: u64) -> Self {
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
