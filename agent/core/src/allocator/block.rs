//! A piece of device memory.

use std::num::NonZeroU64;

use offhost_abi::DeviceAddress;

/// Every block's address and length are multiples of this.
pub const GRAIN: u64 = 64;
/// The same for a block that asks for a larger alignment. CUDA kernels expect it of an array.
pub const WIDE_GRAIN: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    address: NonZeroU64,
    pub(super) length: u64,
}

impl Block {
    pub(super) fn new(address: DeviceAddress, length: u64) -> Self {
        Self { address: NonZeroU64::new(address).expect("no segment starts at 0"), length }
    }

    /// The block whose first grain holds `address`, and which was asked for to hold `length` bytes there.
    #[inline]
    pub fn around(address: DeviceAddress, length: u64, is_wide: bool) -> Self {
        let lead = address % GRAIN;
        Self::new(
            address - lead,
            (lead + length).next_multiple_of(if is_wide { WIDE_GRAIN } else { GRAIN }),
        )
    }

    pub fn is_wide(self) -> bool {
        self.length.is_multiple_of(WIDE_GRAIN)
    }

    pub fn address(self) -> DeviceAddress {
        self.address.get()
    }
}
