//! Shared arrays, and their addresses.

/// Shared arrays are this far apart, so that an access which misses one does not hit another.
pub const SHARED_ARRAY_SPACING: u64 = 1 << 19;

/// The index of an extra shared array that every block has. Cooperative groups use it as scratch
/// space.
pub const RESERVED_ARRAY: usize = 1;

pub const RESERVED_BYTES: u64 = 1 << 10;

pub struct SharedArray {
    pub name: String,
    pub bytes: u64,
}

pub fn shared_address(array: usize) -> u64 {
    array as u64 * SHARED_ARRAY_SPACING + SHARED_ARRAY_SPACING / 4
}
