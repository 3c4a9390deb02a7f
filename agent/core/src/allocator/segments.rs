//! The segments reserved from a device, and their free parts: best fit, merged when freed.

use std::collections::{BTreeMap, BTreeSet};

use offhost_abi::DeviceAddress;

use super::{Block, GRAIN};

#[derive(Default)]
pub struct Segments {
    /// Lengths by address.
    segments: BTreeMap<DeviceAddress, u64>,
    reserved: u64,
    /// Lengths by address. No free range spans two segments, since a driver may refuse such a copy.
    free: BTreeMap<DeviceAddress, u64>,
    free_by_length: BTreeSet<(u64, DeviceAddress)>,
}

impl Segments {
    pub fn reserved(&self) -> u64 {
        self.reserved
    }

    /// Adds a segment, unless it wraps or overlaps another: the device that gave it may lie.
    #[must_use]
    pub fn add(&mut self, address: DeviceAddress, length: u64) -> bool {
        let Some(end) = address.checked_add(length).filter(|&end| end < 1 << 63) else {
            return false;
        };
        let last_before_end = self.segments.range(..end).next_back();
        if last_before_end.is_some_and(|(other, length)| other + length > address) {
            return false;
        }
        self.segments.insert(address, length);
        self.reserved += length;
        self.list(address, length);
        true
    }

    /// Removes the segments that are wholly free, and returns their addresses.
    pub fn remove_unused(&mut self) -> Vec<DeviceAddress> {
        let is_free = |address: &u64, length: &mut u64| self.free.get(address) == Some(length);
        let unused: Vec<_> = self.segments.extract_if(.., is_free).collect();
        for &(address, length) in &unused {
            self.unlist(address, length);
            self.reserved -= length;
        }
        unused.into_iter().map(|(address, _)| address).collect()
    }

    pub fn take(&mut self, length: u64, alignment: u64) -> Option<Block> {
        let fits = |&(room, start): &(u64, u64)| {
            start.next_multiple_of(alignment) + length <= start + room
        };
        let at_least = |length| self.free_by_length.range((length, 0)..).copied();
        // The tightest range may be misaligned. One with room for any padding cannot be, so those
        // in between are searched only as a last resort.
        let (room, start) = at_least(length)
            .next()
            .filter(fits)
            .or_else(|| at_least(length + alignment - GRAIN).next())
            .or_else(|| at_least(length).find(fits))?;

        let address = start.next_multiple_of(alignment);
        self.unlist(start, room);
        self.list(start, address - start);
        self.list(address + length, start + room - (address + length));
        Some(Block::new(address, length))
    }

    pub fn give_back(&mut self, block: Block) {
        let (mut begin, mut end) = (block.address(), block.address() + block.length);
        if let Some((&before, &length)) = self.free.range(..begin).next_back()
            && before + length == begin
            && !self.segments.contains_key(&begin)
        {
            self.unlist(before, length);
            begin = before;
        }
        if let Some(&length) = self.free.get(&end)
            && !self.segments.contains_key(&end)
        {
            self.unlist(end, length);
            end += length;
        }
        self.list(begin, end - begin);
    }

    fn list(&mut self, address: DeviceAddress, length: u64) {
        if length > 0 {
            self.free.insert(address, length);
            self.free_by_length.insert((length, address));
        }
    }

    fn unlist(&mut self, address: DeviceAddress, length: u64) {
        self.free.remove(&address);
        self.free_by_length.remove(&(length, address));
    }
}
