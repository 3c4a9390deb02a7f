//! The state of a context, and the helpers that several groups of calls share.

use std::collections::BTreeMap;
use std::sync::Arc;

use offhost_abi::DeviceAddress;

use super::arguments::Packer;
use super::errands::Transit;
use super::list::List;
use super::order::Order;
use crate::address_history::AddressHistory;
use crate::allocator::{Allocator, Block};
use crate::attachments::Attachments;
use crate::findings::{Accesses, Contents, OpenEnters, Usage};
use crate::handles::{Handles, Kind};
use crate::programs::{PoolUse, Programs};
use crate::table::{EntryId, Table};
use crate::window::{SharedList, SymbolFacts};
use crate::{Caller, Device, Entry, Event, QueueId, Quota, Result, Scrutiny, Sink, Window};

/// A device with its table, programs, memory, queues and events.
///
/// A call that fails changes nothing, unless the error is `DeviceLost`. Then the context is only
/// good for reading.
pub struct Context<D> {
    pub(super) device: D,
    pub(super) allocator: Allocator,
    pub(super) allocations: BTreeMap<DeviceAddress, Allocation>,
    pub(super) table: Table,
    pub(super) attachments: Attachments,
    pub(super) programs: Programs,
    /// What the launch with the largest stacks so far counts against the device's memory.
    pub(super) stack_bytes: u64,
    pub(super) pool_use: Option<PoolUse>,
    pub(super) queues: Handles<()>,
    pub(super) events: Handles<EventState>,
    pub(super) order: Order,
    /// The queue of the launches that have returned early under `DEFER_WAIT`.
    pub(super) deferred_wait: Option<QueueId>,
    /// Kept from call to call, so that mapping and launching need no heap.
    pub(super) list: List,
    pub(super) arguments: Packer,
    pub(super) symbol_name: Vec<u8>,
    pub(super) transit: Transit,
    /// The row that stands for all of the guest's memory, once that is unified.
    pub(super) all_unified: Option<EntryId>,
    pub(super) number: u8,
    pub(super) window: Arc<Window>,
    pub(super) usage: Option<Usage>,
    pub(super) open_enters: OpenEnters,
    pub(super) address_history: AddressHistory,
    pub(super) contents: Option<Box<Contents>>,
    pub(super) accesses: Option<Box<Accesses>>,
    pub(super) spans: Option<Spans>,
}

pub struct Allocation {
    pub block: Block,
    pub length: u64,
    /// How many associations use it. It cannot be freed while there are any.
    pub associations: u32,
}

#[derive(PartialEq, Eq)]
pub enum EventState {
    New,
    Recorded,
}

/// The launches of a traced context whose times have not been collected yet.
#[derive(Default)]
pub struct Spans {
    /// Whether the event from which times are measured has been recorded.
    pub has_origin: bool,
    pub pending: Vec<(Arc<SymbolFacts>, QueueId)>,
    /// The device's position after the last of those.
    pub end: u64,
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

impl<D: Device> Context<D> {
    /// Starts with an empty table. Contexts with different `owner`s refuse each other's handles.
    pub fn new(mut device: D, quota: Quota, owner: u64, observation: Observation) -> Self {
        let Observation { number, scrutiny, is_traced } = observation;
        let (allocator, table, attachments) =
            (Allocator::new(quota), Table::default(), Attachments::default());
        let window = Window {
            rows: table.reader(),
            size: Arc::clone(&table.size),
            arrows: attachments.reader(),
            arrow_count: Arc::clone(&attachments.count),
            used_bytes: Arc::clone(&allocator.used_bytes),
            programs: SharedList::new(),
            programs_loaded: Default::default(),
        };
        let accesses = device.checker().map(|_| Box::new(Accesses::new(number)));
        Self {
            device,
            allocator,
            allocations: BTreeMap::new(),
            table,
            attachments,
            programs: Programs::new(owner),
            stack_bytes: 0,
            pool_use: None,
            queues: Handles::new(Kind::Queue, owner),
            events: Handles::new(Kind::Event, owner),
            order: Order::default(),
            deferred_wait: None,
            list: List::default(),
            arguments: Packer::default(),
            symbol_name: Vec::new(),
            transit: Transit::default(),
            all_unified: None,
            number,
            window: Arc::new(window),
            usage: (scrutiny != Scrutiny::Off).then(Usage::new),
            open_enters: OpenEnters::default(),
            address_history: AddressHistory::default(),
            accesses,
            contents: (scrutiny == Scrutiny::Contents).then(Box::default),
            spans: is_traced.then(Spans::default),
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

    /// The peak of [`Self::used_bytes`].
    pub fn peak_bytes(&self) -> u64 {
        self.allocator.peak_bytes()
    }

    /// Ends a mapping of any kind, with the attachments inside it.
    pub(super) fn unmap(&mut self, caller: &mut Caller<'_, impl Sink>, id: EntryId) {
        self.observe_unmap(caller, id);
        let entry = self.discard(id);
        self.attachments.forget(entry.range);
        caller.sink.record(self.number, Event::Unmapped(&entry));
    }

    /// Call it before a launch, or a copy by device address, is given to a queue.
    #[inline]
    pub(super) fn prepare_for_work(&mut self, queue: QueueId) -> Result<()> {
        self.order.before_work(&mut self.device, queue)
    }

    pub(super) fn discard(&mut self, id: EntryId) -> Entry {
        let entry = self.table.remove(id);
        if let Some(block) = entry.block {
            self.allocator.free(&mut self.device, block);
        }
        entry
    }
}
