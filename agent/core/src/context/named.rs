//! Allocations and copies that have a name and a place, as a CUDA program's do.
//!
//! The table lists such an allocation, so that it is shown and judged as a mapping is. It has no
//! guest range, and so takes one above all that a guest's memory can have.

use offhost_abi::{DeviceAddress, Handle, MapFlags, MapItem, MappingKind};

use super::{Context, accuser, list};
use crate::findings::Probe;
use crate::table::{EntryId, Found};
use crate::{Caller, Device, Direction, Entry, Event, Range, Result, Sink};

/// Device addresses are below half of this.
const LISTED: u64 = 1 << 63;

fn listed_range(address: DeviceAddress, length: u64) -> Range {
    Range { begin: LISTED | address, end: (LISTED | address).saturating_add(length) }
}

impl<D: Device> Context<D> {
    /// Allocates device memory of an item's length, and lists it under the item's name and place.
    pub fn allocate_named(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        item: &MapItem,
    ) -> Result<DeviceAddress> {
        let &MapItem { flags, begin, base, slot, alignment, length, .. } = item;
        require!(
            flags.is_empty() && (begin, base, slot, alignment) == (0, 0, 0, 0),
            InvalidArgument,
            "the item of an allocation has only a length, a name and a place"
        );
        self.table.make_room()?;
        let site = caller.sites.of_item(item, &caller.memory)?;
        let name = caller.sites.get(site);
        let address = self.allocate_as(length, name);
        let address =
            address.map_err(|error| error.within(format_args!("cannot allocate {name}")))?;
        if length > 0 {
            let entry = Entry::infinite(
                listed_range(address, length),
                address,
                MappingKind::Allocated,
                site,
            );
            let id = self.table.insert(&entry);
            self.announce(caller, id, flags)?;
        }
        Ok(address)
    }

    /// Copies an item's range to a device address or from it.
    pub fn copy_named(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: Handle,
        item: &MapItem,
        address: DeviceAddress,
    ) -> Result<()> {
        let (queue, range) = (self.queue(queue)?, list::check(caller, item)?);
        let direction = match item.flags {
            MapFlags::TO => Direction::ToDevice,
            MapFlags::FROM => Direction::FromDevice,
            _ => {
                return Err(error!(
                    InvalidArgument,
                    "the item of a copy has either `to` or `from`, and no other flag"
                ));
            }
        };
        caller.memory.read(range.begin, range.length(), "a copy's range")?;
        if self.device_range(address, range.length(), "a copy's device range")?.is_empty() {
            return Ok(());
        }
        let site = caller.sites.of_item(item, &caller.memory)?;
        self.prepare_for_work(queue)?;

        let probe =
            &mut Probe { device: &mut self.device, memory: &caller.memory, table: &self.table };
        let before =
            self.contents.as_mut().map(|it| it.destination(probe, address, range, direction));
        let (before, bytes) = (
            before.transpose()?,
            caller.memory.write(range.begin, range.length(), "a copy's range")?,
        );
        let time = match direction {
            Direction::ToDevice => self.device.upload(queue, address, bytes),
            Direction::FromDevice => self.device.download(queue, address, bytes),
        }?;
        caller.sink.record(
            self.number,
            Event::Synchronised { direction, range, site, is_implicit: false, time },
        );

        let mut accuse = accuser(caller.sink, self.number);
        match self.listing(address, range.length()) {
            Some((id, listed)) => {
                let row = &self.table[id];
                row.count_copy(direction, range.length());
                match (&mut self.usage, direction) {
                    (Some(usage), Direction::ToDevice) => {
                        usage.uploaded(row, listed, site, &mut accuse)
                    }
                    (Some(usage), Direction::FromDevice) => {
                        usage.downloaded(row, listed, site, &mut accuse)
                    }
                    (None, _) => {}
                }
            }
            None => self.note_work(),
        }
        let Some(contents) = &mut self.contents else { return Ok(()) };
        let probe =
            &mut Probe { device: &mut self.device, memory: &caller.memory, table: &self.table };
        contents.copied(probe, (address, range, direction, site), before, accuse)
    }

    /// The named allocation that holds some device memory, and that memory's range in the table.
    pub(super) fn listing(&self, address: DeviceAddress, length: u64) -> Option<(EntryId, Range)> {
        let range = listed_range(address, length);
        let Found::Contained(id) = self.table.find(range) else { return None };
        Some((id, range))
    }
}
