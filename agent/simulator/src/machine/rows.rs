//! The lanes of a warp, and the rows that hold one value for each.

pub const LANES: usize = 32;

/// The values of one register in all lanes.
pub type Row = [u64; LANES];

/// A row that starts on a cache line, so that no vector load of it straddles two lines.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct AlignedRow(pub Row);

/// Iterates over the lanes whose bits are set in a mask.
#[inline(always)]
pub fn each(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
