//! Attached pointers, and the copies that must leave them alone.

use std::collections::BTreeMap;

use offhost_abi::{DeviceAddress, limits};

use crate::{Counter, Device, Nanoseconds, QueueId, Range, Result, Slab, SlabReader};

pub const SLOT_BYTES: u64 = 8;

/// Ranges with slots are copied through a buffer of this size: one transfer for many slots.
const PATCH_BYTES: u64 = 1 << 20;

/// What each attached slot holds on the device, by guest address. Slots never overlap.
#[derive(Default)]
pub struct Attachments {
    slots: BTreeMap<u64, (DeviceAddress, usize)>,
    /// For other threads, at the position that `slots` gives: the slot, or 0, and its target.
    arrows: Slab<[Counter; 2]>,
    vacant: Vec<usize>,
    buffer: Vec<u8>,
}

impl Attachments {
    /// Fails if this many more slots would pass the limit.
    #[inline]
    pub fn make_room(&self, more: usize) -> Result<()> {
        let (count, limit) = (self.slots.len() + more, limits::ATTACHMENTS);
        require!(count <= limit, LimitExceeded, "a table may have {limit} attached pointers");
        Ok(())
    }

    pub fn reader(&self) -> SlabReader<[Counter; 2]> {
        self.arrows.reader()
    }

    /// The guest addresses that the slots in `range` were attached to.
    pub fn targets(&self, range: Range) -> impl Iterator<Item = u64> {
        self.slots.range(touching(range)).map(|(_, &(_, arrow))| self.arrows[arrow][1].get())
    }

    /// Records that `slot` holds `value` for the section at `target`. Returns whether the device's
    /// copy must be written.
    pub fn set(&mut self, slot: u64, value: DeviceAddress, target: u64) -> bool {
        if let Some(&(_, arrow)) = self.slots.get(&slot).filter(|(held, _)| *held == value) {
            self.arrows[arrow][1].set(target);
            return false;
        }
        self.forget(Range { begin: slot, end: slot + SLOT_BYTES });
        let arrow = self.vacant.pop().unwrap_or(self.slots.len());
        let [from, to] = self.arrows.reach(arrow);
        to.set(target);
        from.set(slot);
        self.slots.insert(slot, (value, arrow));
        true
    }

    #[inline]
    fn has_none_in(&self, range: Range) -> bool {
        self.slots.is_empty() || self.slots.range(touching(range)).next().is_none()
    }

    /// Drops every slot that has a byte in `range`.
    #[inline]
    pub fn forget(&mut self, range: Range) {
        if !self.slots.is_empty() {
            for (_, (_, arrow)) in self.slots.extract_if(touching(range), |_, _| true) {
                self.arrows[arrow][0].set(0);
                self.vacant.push(arrow);
            }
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
    ) -> Result<Nanoseconds> {
        if self.has_none_in(range) {
            return device.upload(queue, address, bytes);
        }
        let mut time = 0;
        for piece in range.pieces(PATCH_BYTES) {
            self.buffer.clear();
            self.buffer.extend_from_slice(&bytes[piece.indices(range.begin)]);
            for (&slot, (value, _)) in self.slots.range(touching(piece)) {
                let shared = piece.intersection(Range { begin: slot, end: slot + SLOT_BYTES });
                self.buffer[shared.indices(piece.begin)]
                    .copy_from_slice(&value.to_le_bytes()[shared.indices(slot)]);
            }
            time += device.upload(queue, address + (piece.begin - range.begin), &self.buffer)?;
        }
        Ok(time)
    }

    /// Copies from `address` to the guest's `bytes` of `range`, with slots keeping their guest values.
    pub fn download(
        &mut self,
        device: &mut impl Device,
        queue: QueueId,
        range: Range,
        address: DeviceAddress,
        bytes: &mut [u8],
    ) -> Result<Nanoseconds> {
        if self.has_none_in(range) {
            return device.download(queue, address, bytes);
        }
        let mut time = 0;
        for piece in range.pieces(PATCH_BYTES) {
            self.buffer.resize(piece.length() as usize, 0);
            time +=
                device.download(queue, address + (piece.begin - range.begin), &mut self.buffer)?;
            for (&slot, _) in self.slots.range(touching(piece)) {
                let shared = piece.intersection(Range { begin: slot, end: slot + SLOT_BYTES });
                self.buffer[shared.indices(piece.begin)]
                    .copy_from_slice(&bytes[shared.indices(range.begin)]);
            }
            bytes[piece.indices(range.begin)].copy_from_slice(&self.buffer);
        }
        Ok(time)
    }
}

/// The addresses at which a slot has a byte in `range`.
fn touching(range: Range) -> std::ops::Range<u64> {
    range.begin.saturating_sub(SLOT_BYTES - 1)..range.end
}
