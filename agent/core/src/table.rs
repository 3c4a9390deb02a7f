//! The mapping table: guest ranges that never overlap, each with its place on the device.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use offhost_abi::{DeviceAddress, INFINITE_COUNT, MappingKind};

use crate::allocator::Block;
use crate::{Range, SiteId};

/// One mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The guest's bytes.
    pub range: Range,
    /// Where the first of them lives on the device.
    pub address: DeviceAddress,
    /// The dynamic count; [`INFINITE_COUNT`] unless the kind is `Counted`.
    pub dynamic_count: u32,
    /// The hold count.
    pub hold_count: u32,
    /// Where its device memory comes from.
    pub kind: MappingKind,
    /// The item that created it.
    pub site: SiteId,
    /// The memory to free with it.
    pub(crate) block: Option<Block>,
}

impl Entry {
    pub(crate) fn infinite(
        range: Range,
        address: DeviceAddress,
        kind: MappingKind,
        site: SiteId,
    ) -> Self {
        let (dynamic_count, hold_count) = (INFINITE_COUNT, 0);
        Self { range, address, dynamic_count, hold_count, kind, site, block: None }
    }

    /// The device address at the same offset as `guest`, which may lie outside the entry.
    #[inline]
    pub fn translate(&self, guest: u64) -> DeviceAddress {
        self.address.wrapping_add(guest.wrapping_sub(self.range.begin))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryId(u32);

/// How a range lies to the table.
#[derive(Clone, Copy, Debug)]
pub enum Found {
    Absent,
    Contained(EntryId),
    /// The first entry that the range overlaps, and the second if there is one.
    Partial(EntryId, Option<EntryId>),
}

#[derive(Default)]
pub struct Table {
    entries: Vec<Entry>,
    vacant: Vec<EntryId>,
    by_guest: BTreeMap<u64, EntryId>,
    /// Few guests copy by a mapping's device address, so only they pay for this index.
    by_device: OnceCell<BTreeMap<DeviceAddress, EntryId>>,
}

impl Table {
    pub fn len(&self) -> usize {
        self.by_guest.len()
    }

    /// The entries in order of guest address.
    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.by_guest.values().map(|&id| &self[id])
    }

    #[inline]
    pub fn find(&self, range: Range) -> Found {
        let before = self.by_guest.range(..=range.begin).next_back().map(|(_, &id)| id);
        let at_begin = before.filter(|&id| self[id].range.end > range.begin);
        if let Some(id) = at_begin.filter(|&id| self[id].range.end >= range.end) {
            return Found::Contained(id);
        }
        let from = at_begin.map_or(range.begin, |id| self[id].range.end);
        let later = self.by_guest.range(from..range.end).map(|(_, &id)| id);
        let mut overlapped = at_begin.into_iter().chain(later);
        match overlapped.next() {
            Some(first) => Found::Partial(first, overlapped.next()),
            None => Found::Absent,
        }
    }

    /// The device memory of the last counted entry that starts at or before `address`.
    pub fn device_range_before(&self, address: DeviceAddress) -> Option<Range> {
        let index = self.by_device.get_or_init(|| {
            let counted = self.by_guest.values().filter(|&&id| self[id].block.is_some());
            counted.map(|&id| (self[id].address, id)).collect()
        });
        let (&begin, &id) = index.range(..=address).next_back()?;
        Some(Range { begin, end: begin + self[id].range.length() })
    }

    /// Adds an entry whose range is absent.
    pub fn insert(&mut self, entry: Entry) -> EntryId {
        let id = self.vacant.pop().unwrap_or(EntryId(self.entries.len() as u32));
        match self.entries.get_mut(id.0 as usize) {
            Some(vacancy) => *vacancy = entry,
            None => self.entries.push(entry),
        }
        self.by_guest.insert(entry.range.begin, id);
        if let (Some(index), Some(_)) = (self.by_device.get_mut(), entry.block) {
            index.insert(entry.address, id);
        }
        id
    }

    pub fn remove(&mut self, id: EntryId) -> Entry {
        let entry = self[id];
        self.by_guest.remove(&entry.range.begin);
        if let (Some(index), Some(_)) = (self.by_device.get_mut(), entry.block) {
            index.remove(&entry.address);
        }
        self.vacant.push(id);
        entry
    }
}

impl Index<EntryId> for Table {
    type Output = Entry;

    #[inline]
    fn index(&self, id: EntryId) -> &Entry {
        &self.entries[id.0 as usize]
    }
}

impl IndexMut<EntryId> for Table {
    #[inline]
    fn index_mut(&mut self, id: EntryId) -> &mut Entry {
        &mut self.entries[id.0 as usize]
    }
}
