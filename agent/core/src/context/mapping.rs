//! Enter, exit, update and look-up.

use offhost_abi::{
    DeviceAddress, Handle, INFINITE_COUNT, MapFlags, MapItem, MappingInfo, MappingKind, Record,
    Relation,
};

use super::list::{Part, Target, name_entry, name_item};
use super::{Context, accuser};
use crate::allocator::GRAIN;
use crate::attachments::SLOT_BYTES;
use crate::findings::Probe;
use crate::table::{EntryId, Found, Row};
use crate::{
    Caller, Device, Direction, Entry, Event, Mistake, QueueId, Range, Result, Sink, SiteId,
};

const LARGEST_SCALAR_BYTES: u64 = 16;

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
            _ => self.enter_list(caller, queue, items),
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
        self.judge_present(caller, items)?;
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
        self.judge_present(caller, items)?;
        self.synchronise(caller, queue, items, Direction::ToDevice, |_, _| true)?;
        self.synchronise(caller, queue, items, Direction::FromDevice, |_, _| true)
    }

    /// Says how a range lies to the table.
    #[inline]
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
        self.table.find_for_pointer(pointer).map_or(pointer, |id| self.table[id].translate(pointer))
    }

    /// Judges a list for an exit or an update, and leaves its mapped parts in `self.list`.
    fn judge_present(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        items: &[MapItem],
    ) -> Result<()> {
        self.list.judge_present(&self.table, caller, items)?;
        let ignored = self.list.parts.iter().filter(|part| part.target == Target::Nothing);
        for part in ignored.filter(|_| self.usage.is_some()) {
            if let Found::Partial(id, _) = self.table.find(part.range) {
                let site = self.site_of_copy(caller, &items[part.item as usize], id);
                let (mistake, bytes) = (Mistake::PartialOverlap, part.range.length());
                caller.sink.record(self.number, Event::Found { mistake, site, bytes });
            }
        }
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
        self.list.judge_entering(&self.table, caller, items)?;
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
            let row = &self.table[mapped(&parts[0])];
            let ([dynamic, hold], moved) = (row.counts(), counts_moved(row, parts));
            row.set_counts([dynamic + u32::from(moved.0), hold + u32::from(moved.1)]);
            position += parts.len();
            if let Target::Created(id) = parts[0].target {
                self.announce(caller, id, parts[0].flags)?;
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
                    mapped(&part),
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
        let has_ended = |row: &Row| row.counts() == [0, 0];
        for parts in self.list.parts.chunk_by(|a, b| a.target == b.target) {
            let row = &self.table[mapped(&parts[0])];
            let ([dynamic, hold], moved) = (row.counts(), counts_moved(row, parts));
            let deleted = moved.0 && parts.iter().any(|p| p.flags.contains(MapFlags::DELETE));
            let drop = if deleted { dynamic } else { u32::from(moved.0) };
            row.set_counts([dynamic.saturating_sub(drop), hold.saturating_sub(u32::from(moved.1))]);
        }
        self.synchronise(caller, queue, items, Direction::FromDevice, |part, entry| {
            has_ended(entry) || part.flags.contains(MapFlags::ALWAYS)
        })?;
        self.list.parts.dedup_by_key(|part| part.target);
        while let Some(part) = self.list.parts.pop() {
            if has_ended(&self.table[mapped(&part)]) {
                self.release(caller, mapped(&part))?;
            }
        }
        Ok(())
    }

    /// Takes back the entering of the parts in `self.list`, and copies nothing to the guest.
    pub(super) fn withdraw_list(&mut self, caller: &mut Caller<'_, impl Sink>) {
        for parts in self.list.parts.chunk_by(|a, b| a.target == b.target) {
            let row = &self.table[mapped(&parts[0])];
            let ([dynamic, hold], moved) = (row.counts(), counts_moved(row, parts));
            row.set_counts([dynamic - u32::from(moved.0), hold - u32::from(moved.1)]);
        }
        self.list.parts.dedup_by_key(|part| part.target);
        while let Some(part) = self.list.parts.pop() {
            if let Target::Created(id) = part.target {
                self.unmap(caller, id);
            }
        }
    }

    /// Ends a mapping whose counts have reached 0.
    #[inline]
    pub(super) fn release(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        id: EntryId,
    ) -> Result<()> {
        if let Some(contents) = &mut self.contents {
            let probe =
                &mut Probe { device: &mut self.device, memory: &caller.memory, table: &self.table };
            contents.ending(probe, id, accuser(caller.sink, self.number))?;
        }
        self.unmap(caller, id);
        Ok(())
    }

    /// Tells the observers of a new mapping.
    #[inline]
    pub(super) fn announce(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        id: EntryId,
        flags: MapFlags,
    ) -> Result<()> {
        let row = &self.table[id];
        caller.sink.record(self.number, Event::Mapped(&row.entry()));
        if let Some(usage) = self.usage.as_mut().filter(|_| row.owns_memory()) {
            let is_scalar = row.range().length() <= LARGEST_SCALAR_BYTES;
            usage.created(
                row,
                is_scalar && flags.contains(MapFlags::IMPLICIT),
                accuser(caller.sink, self.number),
            );
        }
        let has_guest_range = row.kind() != MappingKind::Allocated;
        let Some(contents) = self.contents.as_mut().filter(|_| has_guest_range) else {
            return Ok(());
        };
        contents.created(
            &mut Probe { device: &mut self.device, memory: &caller.memory, table: &self.table },
            id,
        )
    }

    /// Allocates the planned mappings, with counts of 0, and sees that no count can overflow.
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
                    let full = INFINITE_COUNT - 1;
                    require!(
                        !row.counts().contains(&full),
                        LimitExceeded,
                        "{} has been entered {full} times",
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
                && due(&part, &self.table[mapped(&part)])
            {
                copied_until = range.end;
                let site = self.site_of_copy(caller, &items[part.item as usize], mapped(&part));
                self.copy(caller, queue, site, Part { range, ..part }, direction)?;
            }
        }
        Ok(())
    }

    /// The step is under way, so too many sites can no longer be a reason to refuse it.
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
        let (id, range) = (mapped(&part), part.range);
        let (row, device, table) = (&self.table[id], &mut self.device, &self.table);
        // No other queue can have been given a mapping that this very call has created.
        let is_new = matches!(part.target, Target::Created(_));
        match (is_new, part.flags.contains(MapFlags::UNORDERED)) {
            (true, _) => {}
            (false, true) => self.order.before_work(device, queue)?,
            (false, false) => self.order.before_copy(device, queue)?,
        }
        let is_fresh = is_new && direction == Direction::ToDevice;
        let before = self.contents.as_mut().filter(|_| !is_fresh).map(|contents| {
            contents.destination(
                &mut Probe { device, memory: &caller.memory, table },
                row.translate(range.begin),
                range,
                direction,
            )
        });
        let before = before.transpose()?;

        let (address, bytes) = (
            row.translate(range.begin),
            caller.memory.write(range.begin, range.length(), "a mapped range")?,
        );
        let time = match direction {
            Direction::ToDevice => {
                self.order.uploaded(queue);
                self.attachments.upload(device, queue, range, address, bytes)
            }
            Direction::FromDevice => {
                self.attachments.download(device, queue, range, address, bytes)
            }
        }?;
        row.count_copy(direction, range.length());
        let is_implicit = part.flags.contains(MapFlags::IMPLICIT);
        caller
            .sink
            .record(self.number, Event::Synchronised { direction, range, site, is_implicit, time });

        let mut accuse = accuser(caller.sink, self.number);
        match (&mut self.usage, direction) {
            (Some(usage), Direction::ToDevice) => usage.uploaded(row, range, site, &mut accuse),
            (Some(usage), Direction::FromDevice) => usage.downloaded(row, range, site, &mut accuse),
            (None, _) => {}
        }
        let Some(contents) = &mut self.contents else { return Ok(()) };
        let probe = &mut Probe { device, memory: &caller.memory, table };
        contents.copied(probe, (address, range, direction, site), before, accuse)?;
        contents.agree(probe, id, range, direction == Direction::ToDevice)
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
            self.order.uploaded(queue);
            self.device.upload(queue, address, &value.to_le_bytes())?;
            if let Some(contents) = &mut self.contents {
                let probe = &mut Probe {
                    device: &mut self.device,
                    memory: &caller.memory,
                    table: &self.table,
                };
                contents.agree(probe, holder, slot, false)?;
            }
        }
        caller.sink.record(self.number, Event::Attached { written });
        Ok(())
    }
}

#[inline]
pub(super) fn mapped(part: &Part) -> EntryId {
    part.entry().expect("the list keeps only mapped parts")
}

/// Whether the parts of one entry move its dynamic count, and whether its hold count.
#[inline]
fn counts_moved(row: &Row, parts: &[Part]) -> (bool, bool) {
    let holding = parts.iter().filter(|part| part.flags.contains(MapFlags::HOLD)).count();
    (holding < parts.len() && row.kind() == MappingKind::Counted, holding > 0)
}
