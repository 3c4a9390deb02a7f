//! One run's use of one device. Each submodule adds one group of calls.

mod features;
mod launch;
mod list;
mod mapping;
mod memory;
mod named;
mod order;
mod pinning;
mod programs;
mod queues;
mod single;
mod spans;
mod symbols;

use std::collections::BTreeMap;
use std::sync::Arc;

use offhost_abi::{DeviceAddress, MappingKind};

pub use features::PoolUse;
pub use launch::LaunchRequest;

use crate::allocator::Allocator;
use crate::attachments::Attachments;
use crate::findings::{Accuse, Contents, Usage};
use crate::handles::{Handles, Kind};
use crate::table::{EntryId, Table};
use crate::window::Shelf;
use crate::{
    Budget, Caller, Charge, Device, Entry, Event, Mistake, QueueId, Quota, Result, Scrutiny, Sink,
    Window,
};

/// A device with its table, programs, memory, queues and events.
///
/// A call that fails changes nothing, unless the error is `DeviceLost`. Then the context is only
/// good for reading.
pub struct Context<D> {
    device: D,
    budget: Budget,
    allocator: Allocator,
    allocations: BTreeMap<DeviceAddress, memory::Allocation>,
    allocations_charge: Charge,
    table: Table,
    attachments: Attachments,
    programs: programs::Programs,
    /// What the launch with the largest stacks so far counts against the device's memory.
    stack_bytes: u64,
    pool_use: Option<PoolUse>,
    queues: Handles<()>,
    events: Handles<queues::EventState>,
    order: order::Order,
    /// Kept from call to call, so that mapping and launching need no heap.
    list: list::List,
    arguments: launch::Packer,
    number: u8,
    window: Arc<Window>,
    usage: Option<Usage>,
    contents: Option<Box<Contents>>,
    spans: Option<spans::Spans>,
}

/// How a context is observed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observation {
    /// The number that its events carry.
    pub number: u8,
    /// How closely it looks for mistakes.
    pub scrutiny: Scrutiny,
    /// Whether it finds out when each kernel ran.
    pub is_traced: bool,
}

/// Passes mistakes to a sink.
#[inline]
fn accuser(sink: &mut impl Sink, device: u8) -> impl Accuse {
    move |mistake, site, bytes| sink.record(device, Event::Found { mistake, site, bytes })
}

impl<D: Device> Context<D> {
    /// Starts with an empty table. Contexts with different `owner`s refuse each other's handles.
    /// `quota` is for the device's memory, and `budget` for the context's own records.
    pub fn new(
        device: D,
        quota: Quota,
        budget: &Budget,
        owner: u64,
        observation: Observation,
    ) -> Self {
        let Observation { number, scrutiny, is_traced } = observation;
        let (allocator, table, attachments) =
            (Allocator::new(quota, budget), Table::new(budget), Attachments::new(budget));
        let window = Window {
            rows: table.reader(),
            arrows: attachments.reader(),
            used_bytes: Arc::clone(&allocator.used_bytes),
            programs: Shelf::new(),
            _charges: [&table.charge, &attachments.charge].map(Arc::clone),
        };
        Self {
            device,
            budget: budget.clone(),
            allocator,
            allocations: BTreeMap::new(),
            allocations_charge: budget.charge("allocations"),
            table,
            attachments,
            programs: programs::Programs::new(owner, budget),
            stack_bytes: 0,
            pool_use: None,
            queues: Handles::new(Kind::Queue, owner, budget),
            events: Handles::new(Kind::Event, owner, budget),
            order: order::Order::default(),
            list: list::List::new(budget),
            arguments: launch::Packer::default(),
            number,
            window: Arc::new(window),
            usage: (scrutiny != Scrutiny::Off).then(|| Usage::new(budget)),
            contents: (scrutiny == Scrutiny::Contents).then(|| Box::new(Contents::new(budget))),
            spans: is_traced.then(spans::Spans::default),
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

    /// What other threads can see of it.
    pub fn window(&self) -> Arc<Window> {
        Arc::clone(&self.window)
    }

    /// Call it when the guest is done with the device, so that what it left is a leak.
    pub fn accuse_of_leaks(&self, sink: &mut impl Sink) {
        let mut accuse = accuser(sink, self.number);
        for entry in self.mappings().filter(|_| self.usage.is_some()) {
            let mistake = match entry.kind {
                MappingKind::Counted => Mistake::LeakedMapping,
                MappingKind::Allocated => Mistake::LeakedAllocation,
                MappingKind::Associated | MappingKind::Global => continue,
            };
            accuse(mistake, entry.site, entry.range.length());
        }
    }

    /// The mappings, in order of guest address.
    pub fn mappings(&self) -> impl Iterator<Item = Entry> {
        self.table.iter()
    }

    /// The device memory that mappings and allocations take now.
    pub fn used_bytes(&self) -> u64 {
        self.allocator.used_bytes.get()
    }

    /// What is left of the quota, in all.
    pub fn available_bytes(&self) -> u64 {
        self.allocator.available_bytes()
    }

    /// The most that they ever took.
    pub fn peak_bytes(&self) -> u64 {
        self.allocator.peak_bytes()
    }

    /// Ends a mapping of any kind, with the attachments inside it.
    fn unmap(&mut self, caller: &mut Caller<'_, impl Sink>, id: EntryId) {
        if let Some(usage) = &mut self.usage {
            usage.ending(&self.table[id], accuser(caller.sink, self.number));
        }
        if let Some(contents) = &mut self.contents {
            contents.forget(id);
        }
        let entry = self.discard(id);
        self.attachments.forget(entry.range);
        caller.sink.record(self.number, Event::Unmapped(&entry));
    }

    /// Call it before a launch, or a copy by device address, is given to a queue.
    #[inline]
    fn prepare_for_work(&mut self, queue: QueueId) -> Result<()> {
        self.order.before_work(&mut self.device, queue)
    }

    /// Notes that the device was given work, which may use any mapping.
    #[inline]
    fn note_work(&mut self) {
        if let Some(usage) = &mut self.usage {
            usage.worked();
        }
    }

    fn discard(&mut self, id: EntryId) -> Entry {
        let entry = self.table.remove(id);
        if let Some(block) = entry.block {
            self.allocator.free(&mut self.device, block);
        }
        entry
    }
}
