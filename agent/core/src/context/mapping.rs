//! The mapping rules: enter, exit, update and look-up. docs/mapping.md states them as a table.
//!
//! A step first resolves its whole list, which may fail and changes nothing. Then it commits, and
//! only the loss of the device can fail that. The `observe_` calls feed findings and viewers, and
//! have no effect on the rules.

use offhost_abi::{
    DeviceAddress, Handle, MapFlags, MapItem, MappingInfo, MappingKind, Record, Relation,
};

use super::Context;
use super::counts::{CountChange, MAX_COUNT, has_ended, is_saturated};
use super::errands::Cargo;
use super::list::{Part, Target, name_entry, name_item};
use crate::allocator::GRAIN;
use crate::attachments::SLOT_BYTES;
use crate::findings::LARGEST_SCALAR_BYTES;
use crate::table::{EntryId, Found, Row, Table};
use crate::{
    Caller, Device, Direction, Entry, QueueId, Range, Result, SharedBytes, Sink, SiteId, Transfer,
};

impl<D: Device> Context<D> {
    /// Maps a list of ranges, as one step.
    #[inline(always)]
    pub fn enter(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: Handle,
        items: &[MapItem],
    ) -> Result<()> {
        let queue = self.queue(queue)?;
        match items {
            [item] if self.enter_single(caller, queue, item)? => Ok(()),
            _ => self
                .enter_list(caller, queue, items)
                .map(|()| self.observe_enter_list(caller, items)),
        }
    }

    /// Releases a list of ranges, as one step.
    #[inline(always)]
    pub fn exit(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: Handle,
        items: &[MapItem],
    ) -> Result<()> {
        let queue = self.queue(queue)?;
        if let [item] = items
            && self.exit_single(caller, queue, item)?
        {
            return Ok(());
        }
        self.resolve_present(caller, items)?;
        self.observe_exit_list();
        self.exit_list(caller, queue, items)
    }

    /// Copies the mapped ranges of a list: first to the device, then from it.
    pub fn update(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: Handle,
        items: &[MapItem],
    ) -> Result<()> {
        let queue = self.queue(queue)?;
        self.resolve_present(caller, items)?;
        self.synchronise(caller, queue, items, Direction::ToDevice, |_, _| true)?;
        self.synchronise(caller, queue, items, Direction::FromDevice, |_, _| true)
    }

    /// Reports whether a range is mapped fully, partly or not at all.
    #[inline(always)]
    pub fn look_up(&self, begin: u64, length: u64) -> Result<MappingInfo> {
        let range = Range::new(begin, length)?;
        let (Found::Contained(id) | Found::Partial(id, _)) = self.table.find(range) else {
            return Ok(MappingInfo::new());
        };
        let row = &self.table[id];
        let (whole, [dynamic_count, hold_count]) = (row.range(), row.counts());
        let mut relation = Relation::empty();
        relation.set(Relation::EXTENDS_BEFORE, range.begin < whole.begin);
        relation.set(Relation::EXTENDS_AFTER, range.end > whole.end);
        relation.set(Relation::CONTAINED, relation.is_empty());
        Ok(MappingInfo {
            relation,
            begin: whole.begin,
            length: whole.length(),
            address: row.translate(begin),
            dynamic_count,
            hold_count,
            kind: row.kind() as u32,
            ..MappingInfo::new()
        })
    }

    /// The device address for a guest pointer, as a launch would pass it. One that matches no
    /// mapping keeps its value.
    pub fn translate(&self, pointer: u64) -> DeviceAddress {
        let Some(id) = self.table.find_for_pointer(pointer) else { return pointer };
        self.table[id].lend();
        self.table[id].translate(pointer)
    }

    /// Resolves a list for an exit or an update, and leaves its mapped parts in `self.list`.
    pub(super) fn resolve_present(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        items: &[MapItem],
    ) -> Result<()> {
        self.list.resolve_present(&self.table, caller, items)?;
        self.observe_ignored_items(caller, items);
        self.list.keep_mapped();
        Ok(())
    }

    /// Enters a list, and leaves its mapped parts in `self.list`.
    pub(super) fn enter_list(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: QueueId,
        items: &[MapItem],
    ) -> Result<()> {
        self.list.resolve_entering(&self.table, caller, items)?;
        let slots = items.iter().filter(|item| item.slot != 0).count();
        self.attachments.make_room(slots)?;
        if let Err(error) = self.create_planned(caller, items) {
            self.discard_created();
            return Err(error);
        }

        // From here on, only the loss of the device can fail the step.
        self.list.keep_mapped();
        let mut position = 0;
        while let Some(parts) =
            self.list.parts[position..].chunk_by(|a, b| a.target == b.target).next()
        {
            change_by(&self.table, parts).enter();
            position += parts.len();
            if let Target::Created(id) = parts[0].target {
                self.observe_mapped(caller, id, parts[0].flags)?;
            }
        }
        self.synchronise(caller, queue, items, Direction::ToDevice, |part, _| {
            matches!(part.target, Target::Created(_)) || part.flags.contains(MapFlags::ALWAYS)
        })?;
        if slots > 0 {
            self.list.find_attaching(&self.table, items);
            for position in 0..self.list.attaching.len() {
                let part = self.list.attaching[position];
                self.attach(
                    caller,
                    queue,
                    &items[part.item as usize],
                    part.mapping(),
                    part.range.begin,
                )?;
            }
        }
        Ok(())
    }

    /// Exits the parts in `self.list`.
    pub(super) fn exit_list(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: QueueId,
        items: &[MapItem],
    ) -> Result<()> {
        let mappings = || self.list.parts.chunk_by(|a, b| a.target == b.target);
        let changes = || mappings().map(|parts| change_by(&self.table, parts));
        // Most lists of a launch end nothing, and a count above 1 shows that cheaply.
        let may_end = |part: &Part| {
            self.table[part.mapping()].counts()[0] <= 1 || part.flags.contains(MapFlags::DELETE)
        };
        if self.list.parts.iter().any(may_end) && changes().any(CountChange::is_last_exit) {
            self.observe_releasing(caller);
        }
        changes().for_each(CountChange::exit);
        self.synchronise(caller, queue, items, Direction::FromDevice, |part, entry| {
            has_ended(entry) || part.flags.contains(MapFlags::ALWAYS)
        })?;
        self.list.parts.dedup_by_key(|part| part.target);
        while let Some(part) = self.list.parts.pop() {
            if has_ended(&self.table[part.mapping()]) {
                self.observe_last_exit(caller, part.mapping(), &items[part.item as usize]);
                self.release(caller, part.mapping())?;
            }
        }
        Ok(())
    }

    /// Takes back the entering of the parts in `self.list`, and copies nothing to the guest.
    pub(super) fn withdraw_list(&mut self, caller: &mut Caller<'_, impl Sink>) {
        for parts in self.list.parts.chunk_by(|a, b| a.target == b.target) {
            change_by(&self.table, parts).undo_enter();
        }
        self.list.parts.dedup_by_key(|part| part.target);
        while let Some(part) = self.list.parts.pop() {
            if let Target::Created(id) = part.target {
                self.unmap(caller, id);
            }
        }
    }

    /// Ends a mapping whose counts have reached 0. One in transit ends when its copy is settled.
    #[inline]
    pub(super) fn release(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        id: EntryId,
    ) -> Result<()> {
        if self.table[id].is_in_transit() {
            return Ok(());
        }
        self.observe_release(caller, id)?;
        self.unmap(caller, id);
        Ok(())
    }

    /// Allocates the planned mappings, with counts of 0, and checks that no count can overflow.
    fn create_planned(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        items: &[MapItem],
    ) -> Result<()> {
        for position in 0..self.list.parts.len() {
            let parts = &self.list.parts;
            self.list.parts[position].target = match parts[position].target {
                Target::Planned(outermost) if outermost as usize != position => {
                    parts[outermost as usize].target
                }
                Target::Planned(_) => {
                    let Part { range, item, .. } = parts[position];
                    let leading = parts[position..].iter().take_while(|part| {
                        part.range.begin == range.begin && part.target == parts[position].target
                    });
                    let alignment = leading.map(|part| items[part.item as usize].alignment).max();
                    let item = &items[item as usize];
                    Target::Created(self.create(caller, item, range, alignment.unwrap_or(0))?)
                }
                Target::Present(id) => {
                    let row = &self.table[id];
                    require!(
                        !is_saturated(row),
                        LimitExceeded,
                        "{} has been entered {MAX_COUNT} times",
                        name_entry(caller, &row.entry())
                    );
                    continue;
                }
                Target::Nothing | Target::Created(_) => continue,
            };
        }
        Ok(())
    }

    pub(super) fn create(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        item: &MapItem,
        range: Range,
        alignment: u32,
    ) -> Result<EntryId> {
        // A reduction's scalar explains no crash, and each such launch would pay for a second wait.
        if range.length() > LARGEST_SCALAR_BYTES {
            self.settle_deferred_wait()?;
        }
        self.table.make_room()?;
        let site = caller.sites.of_item(item, &caller.memory)?;
        let lead = if alignment == 0 { range.begin % GRAIN } else { 0 };
        let block = self
            .allocator
            .allocate(&mut self.device, lead + range.length(), alignment.into())
            .map_err(|error| {
                error.within(format_args!("cannot map {}", name_item(caller, item)))
            })?;
        if self.device.properties().checks_accesses {
            self.device.describe(
                block.address() + lead,
                range.length(),
                &caller.sites.get(site).to_string(),
            )?;
        }
        let id = self.table.insert(&Entry {
            range,
            address: block.address() + lead,
            dynamic_count: 0,
            hold_count: 0,
            kind: MappingKind::Counted,
            site,
            moved: [0; 2],
            block: Some(block),
        });
        self.table.set_base(id, item.base);
        Ok(id)
    }

    fn discard_created(&mut self) {
        self.list.parts.dedup_by_key(|part| part.target);
        while let Some(part) = self.list.parts.pop() {
            if let Target::Created(id) = part.target {
                self.discard(id);
            }
        }
    }

    /// Copies the parts that ask for this direction and are `due`, each byte once.
    fn synchronise(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: QueueId,
        items: &[MapItem],
        direction: Direction,
        due: impl Fn(&Part, &Row) -> bool,
    ) -> Result<()> {
        let flag = match direction {
            Direction::ToDevice => MapFlags::TO,
            Direction::FromDevice => MapFlags::FROM,
        };
        let mut copied_until = 0;
        for position in 0..self.list.parts.len() {
            let part = self.list.parts[position];
            let range = part.range.intersection(Range { begin: copied_until, end: u64::MAX });
            if part.flags.contains(flag)
                && !range.is_empty()
                && due(&part, &self.table[part.mapping()])
            {
                copied_until = range.end;
                let site = self.site_of_copy(caller, &items[part.item as usize], part.mapping());
                self.copy(caller, queue, site, Part { range, ..part }, direction)?;
            }
        }
        Ok(())
    }

    /// The site to which a copy is attributed. The step can no longer fail, so if there is no room
    /// for a new site, this is the mapping's.
    #[inline]
    pub(super) fn site_of_copy(
        &self,
        caller: &mut Caller<'_, impl Sink>,
        item: &MapItem,
        id: EntryId,
    ) -> SiteId {
        caller.sites.of_item(item, &caller.memory).unwrap_or_else(|_| self.table[id].site())
    }

    pub(super) fn copy(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: QueueId,
        site: SiteId,
        part: Part,
        direction: Direction,
    ) -> Result<()> {
        let (id, range) = (part.mapping(), part.range);
        let address = self.table[id].translate(range.begin);
        let transfer = Transfer { range, address, direction, site };
        // No other queue can have been given a mapping that this very call has created.
        let is_new = matches!(part.target, Target::Created(_));
        match (is_new, part.flags.contains(MapFlags::UNORDERED)) {
            (true, _) => {}
            (false, true) => self.order.before_work(&mut self.device, queue)?,
            (false, false) => self.order.before_copy(&mut self.device, queue)?,
        }
        if self.transit.errands.is_some() {
            let slots = self.attachments.excerpt(range);
            self.defer(id, queue, Cargo::Bytes { transfer, flags: part.flags, is_new, slots });
            return Ok(());
        }

        let before = self.observe_destination(caller, transfer, is_new)?;
        let bytes = caller.memory.bytes_at(range.begin, range.length(), "a mapped range")?;
        if direction == Direction::ToDevice {
            self.order.uploaded(queue);
        }
        let mut copy = |address, bytes: SharedBytes<'_>| match direction {
            Direction::ToDevice => self.device.upload(queue, address, bytes),
            Direction::FromDevice => self.device.download(queue, address, bytes),
        };
        let time = match self.attachments.has_none_in(range) {
            true => copy(address, bytes)?,
            false => self.attachments.copy_around(transfer, bytes, copy)?,
        };
        self.observe_copy(caller, transfer, Some((id, range)), part.flags, time, before)
    }

    /// Attaches an item's slot, if that is mapped, to the section at `begin` in `target`.
    #[inline(always)]
    pub(super) fn attach(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: QueueId,
        &MapItem { slot, base, .. }: &MapItem,
        target: EntryId,
        begin: u64,
    ) -> Result<()> {
        let slot = Range { begin: slot, end: slot + SLOT_BYTES };
        let Found::Contained(holder) = self.table.find(slot) else { return Ok(()) };
        let value = self.table[target].translate(base);
        let written = self.attachments.set(slot.begin, value, begin);
        if written {
            let address = self.table[holder].translate(slot.begin);
            self.order.before_copy(&mut self.device, queue)?;
            if self.transit.errands.is_some() {
                self.defer(holder, queue, Cargo::Pointer { slot: address, value });
            } else {
                self.order.uploaded(queue);
                self.device.upload(queue, address, value.to_le_bytes().as_mut_slice().into())?;
            }
        }
        self.observe_attachment(caller, holder, slot, written)
    }
}

/// The change that neighbouring parts make to the mapping that they share.
#[inline]
fn change_by<'a>(table: &'a Table, parts: &[Part]) -> CountChange<'a> {
    CountChange::new(&table[parts[0].mapping()], parts.iter().map(|part| part.flags))
}
