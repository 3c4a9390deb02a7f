//! One run's use of one device. Each submodule adds one group of calls.

mod launch;
mod list;
mod mapping;
mod memory;
mod pinning;
mod programs;
mod queues;

use std::collections::BTreeMap;

use offhost_abi::DeviceAddress;

pub use launch::LaunchRequest;

use crate::allocator::Allocator;
use crate::attachments::Attachments;
use crate::handles::{Handles, Kind};
use crate::table::{EntryId, Table};
use crate::{Caller, Device, Entry, Event, Quota, Sink};

/// A device with its table, programs, memory, queues and events.
///
/// A call that fails changes nothing, unless the error is `DeviceLost`. Then the context is only
/// good for reading.
pub struct Context<D> {
    device: D,
    allocator: Allocator,
    allocations: BTreeMap<DeviceAddress, memory::Allocation>,
    table: Table,
    attachments: Attachments,
    programs: programs::Programs,
    queues: Handles<()>,
    events: Handles<queues::EventState>,
    /// Kept from call to call, so that mapping and launching need no heap.
    list: list::List,
    arguments: launch::Packer,
}

impl<D: Device> Context<D> {
    /// Starts with an empty table. Contexts with different `owner`s refuse each other's handles.
    pub fn new(device: D, quota: Quota, owner: u64) -> Self {
        Self {
            device,
            allocator: Allocator::new(quota),
            allocations: BTreeMap::new(),
            table: Table::default(),
            attachments: Attachments::default(),
            programs: programs::Programs::new(owner),
            queues: Handles::new(Kind::Queue, owner),
            events: Handles::new(Kind::Event, owner),
            list: list::List::default(),
            arguments: launch::Packer::default(),
        }
    }

    /// The device beneath.
    pub fn device(&self) -> &D {
        &self.device
    }

    /// Ends the context, and gives up the device.
    pub fn into_device(self) -> D {
        self.device
    }

    /// The mappings, in order of guest address.
    pub fn mappings(&self) -> impl Iterator<Item = &Entry> {
        self.table.iter()
    }

    /// The device memory that mappings and allocations take now.
    pub fn used_bytes(&self) -> u64 {
        self.allocator.used_bytes()
    }

    /// The most that they ever took.
    pub fn peak_bytes(&self) -> u64 {
        self.allocator.peak_bytes()
    }

    /// Ends a mapping of any kind, with the attachments inside it.
    fn unmap(&mut self, caller: &mut Caller<'_, impl Sink>, id: EntryId) {
        let entry = self.discard(id);
        self.attachments.forget(entry.range);
        caller.sink.record(Event::Unmapped(&entry));
    }

    fn discard(&mut self, id: EntryId) -> Entry {
        let entry = self.table.remove(id);
        if let Some(block) = entry.block {
            self.allocator.free(&mut self.device, block);
        }
        entry
    }
}
