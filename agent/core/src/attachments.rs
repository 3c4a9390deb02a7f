//! Attached pointers, and the copies that must leave them alone.

use std::collections::BTreeMap;

use offhost_abi::DeviceAddress;

use crate::{Device, QueueId, Range, Result};

pub const SLOT_BYTES: u64 = 8;

/// Ranges with slots are copied through a buffer of this size: one transfer for many slots.
const PATCH_BYTES: u64 = 1 << 20;

/// What each attached slot holds on the device, by guest address. Slots never overlap.
#[derive(Default)]
pub struct Attachments {
    slots: BTreeMap<u64, DeviceAddress>,
    buffer: Vec<u8>,
}

impl Attachments {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Notes that `slot` holds `value`, and says whether the device has yet to be told.
    pub fn set(&mut self, slot: u64, value: DeviceAddress) -> bool {
        if self.slots.get(&slot) == Some(&value) {
            return false;
        }
        self.forget(Range { begin: slot, end: slot + SLOT_BYTES });
        self.slots.insert(slot, value);
        true
    }

    /// Drops every slot that has a byte in `range`.
    #[inline]
    pub fn forget(&mut self, range: Range) {
        if !self.slots.is_empty() {
            self.slots.extract_if(touching(range), |_, _| true).for_each(drop);
        }
    }

    /// Copies the guest's `bytes` of `range` to `address`, with slots keeping their device values.
    pub fn upload(
        &mut self,
        device: &mut impl Device,
        queue: QueueId,
        range: Range,
        address: DeviceAddress,
        bytes: &[u8],
    ) -> Result<()> {
        if self.slots.range(touching(range)).next().is_none() {
            return device.upload(queue, address, bytes);
        }
        for piece in pieces(range) {
            self.buffer.clear();
            self.buffer.extend_from_slice(&bytes[piece.indices(range.begin)]);
            for (&slot, value) in self.slots.range(touching(piece)) {
                let shared = piece.intersection(Range { begin: slot, end: slot + SLOT_BYTES });
                self.buffer[shared.indices(piece.begin)]
                    .copy_from_slice(&value.to_le_bytes()[shared.indices(slot)]);
            }
            device.upload(queue, address + (piece.begin - range.begin), &self.buffer)?;
        }
        Ok(())
    }

    /// Copies from `address` to the guest's `bytes` of `range`, with slots keeping their guest values.
    pub fn download(
        &mut self,
        device: &mut impl Device,
        queue: QueueId,
        range: Range,
        address: DeviceAddress,
        bytes: &mut [u8],
    ) -> Result<()> {
        if self.slots.range(touching(range)).next().is_none() {
            return device.download(queue, address, bytes);
        }
        for piece in pieces(range) {
            self.buffer.resize(piece.length() as usize, 0);
            device.download(queue, address + (piece.begin - range.begin), &mut self.buffer)?;
            for (&slot, _) in self.slots.range(touching(piece)) {
                let shared = piece.intersection(Range { begin: slot, end: slot + SLOT_BYTES });
                self.buffer[shared.indices(piece.begin)]
                    .copy_from_slice(&bytes[shared.indices(range.begin)]);
            }
            bytes[piece.indices(range.begin)].copy_from_slice(&self.buffer);
        }
        Ok(())
    }
}

/// The addresses at which a slot has a byte in `range`.
fn touching(range: Range) -> std::ops::Range<u64> {
    range.begin.saturating_sub(SLOT_BYTES - 1)..range.end
}

fn pieces(range: Range) -> impl Iterator<Item = Range> {
    let starts = (range.begin..range.end).step_by(PATCH_BYTES as usize);
    starts.map(move |begin| Range { begin, end: range.end.min(begin + PATCH_BYTES) })
}
