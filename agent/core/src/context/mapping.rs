//! Enter, exit, update and look-up.

use offhost_abi::{
    Handle, INFINITE_COUNT, MapFlags, MapItem, MappingInfo, MappingKind, Record, Relation, limits,
};

use super::Context;
use super::list::{Part, Target, name_entry, name_item};
use crate::allocator::GRAIN;
use crate::attachments::SLOT_BYTES;
use crate::table::{EntryId, Found};
use crate::{Caller, Device, Direction, Entry, Error, Event, QueueId, Range, Result, Sink, Site};

impl<D: Device> Context<D> {
    /// Maps a list of ranges, as one step.
    pub fn enter(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: Handle,
        items: &[MapItem],
    ) -> Result<()> {
        let queue = self.queue(queue)?;
        self.enter_list(caller, queue, items)
    }

    /// Releases a list of ranges, as one step.
    pub fn exit(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: Handle,
        items: &[MapItem],
    ) -> Result<()> {
        let queue = self.queue(queue)?;
        self.list.judge_present(&self.table, caller, items)?;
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
        self.list.judge_present(&self.table, caller, items)?;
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
        let entry = &self.table[id];
        let mut relation = Relation::empty();
        relation.set(Relation::EXTENDS_BEFORE, range.begin < entry.range.begin);
        relation.set(Relation::EXTENDS_AFTER, range.end > entry.range.end);
        relation.set(Relation::CONTAINED, relation.is_empty());
        Ok(MappingInfo {
            relation,
            begin: entry.range.begin,
            length: entry.range.length(),
            address: entry.translate(begin),
            dynamic_count: entry.dynamic_count,
            hold_count: entry.hold_count,
            kind: entry.kind as u32,
            ..MappingInfo::new()
        })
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
        require!(
            self.attachments.len() + slots <= limits::ATTACHMENTS,
            LimitExceeded,
            "a table may have {} attached pointers",
            limits::ATTACHMENTS
        );
        if let Err(error) = self.create_planned(caller, items) {
            self.discard_created();
            return Err(error);
        }

        // From here on, only the loss of the device can fail the step.
        self.list.keep_mapped();
        for parts in self.list.parts.chunk_by(|a, b| a.target == b.target) {
            let entry = &mut self.table[mapped(&parts[0])];
            let (dynamic, hold) = counts_moved(entry, parts);
            entry.dynamic_count += u32::from(dynamic);
            entry.hold_count += u32::from(hold);
            if matches!(parts[0].target, Target::Created(_)) {
                caller.sink.record(Event::Mapped(entry));
            }
        }
        self.synchronise(caller, queue, items, Direction::ToDevice, |part, _| {
            matches!(part.target, Target::Created(_)) || part.flags.contains(MapFlags::ALWAYS)
        })?;
        if slots > 0 {
            self.attach(caller, queue, items)?;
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
        let has_ended = |entry: &Entry| entry.dynamic_count == 0 && entry.hold_count == 0;
        for parts in self.list.parts.chunk_by(|a, b| a.target == b.target) {
            let entry = &mut self.table[mapped(&parts[0])];
            let (dynamic, hold) = counts_moved(entry, parts);
            let deleted = dynamic && parts.iter().any(|p| p.flags.contains(MapFlags::DELETE));
            let drop = if deleted { entry.dynamic_count } else { u32::from(dynamic) };
            entry.dynamic_count = entry.dynamic_count.saturating_sub(drop);
            entry.hold_count = entry.hold_count.saturating_sub(u32::from(hold));
        }
        self.synchronise(caller, queue, items, Direction::FromDevice, |part, entry| {
            has_ended(entry) || part.flags.contains(MapFlags::ALWAYS)
        })?;
        self.list.parts.dedup_by_key(|part| part.target);
        while let Some(part) = self.list.parts.pop() {
            if has_ended(&self.table[mapped(&part)]) {
                self.unmap(caller, mapped(&part));
            }
        }
        Ok(())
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
                    let entry = &self.table[id];
                    let full = INFINITE_COUNT - 1;
                    require!(
                        entry.dynamic_count != full && entry.hold_count != full,
                        LimitExceeded,
                        "{} has been entered {full} times",
                        name_entry(caller, entry)
                    );
                    continue;
                }
                Target::Nothing | Target::Created(_) => continue,
            };
        }
        Ok(())
    }

    fn create(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        item: &MapItem,
        range: Range,
        alignment: u32,
    ) -> Result<EntryId> {
        self.check_table_room()?;
        let site = caller.sites.intern(Site::of(item, &caller.memory)?)?;
        let lead = if alignment == 0 { range.begin % GRAIN } else { 0 };
        let block = self
            .allocator
            .allocate(&mut self.device, lead + range.length(), alignment.into())
            .map_err(|error| {
                let item = name_item(caller, item);
                Error::new(error.status(), format_args!("cannot map {item}: {error}"))
            })?;
        Ok(self.table.insert(Entry {
            range,
            address: block.address() + lead,
            dynamic_count: 0,
            hold_count: 0,
            kind: MappingKind::Counted,
            site,
            block: Some(block),
        }))
    }

    pub(super) fn check_table_room(&self) -> Result<()> {
        let limit = limits::MAPPINGS;
        require!(self.table.len() < limit, LimitExceeded, "a table may have {limit} mappings");
        Ok(())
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
        due: impl Fn(&Part, &Entry) -> bool,
    ) -> Result<()> {
        let flag = match direction {
            Direction::ToDevice => MapFlags::TO,
            Direction::FromDevice => MapFlags::FROM,
        };
        let mut copied_until = 0;
        for part in self.list.parts.iter().filter(|part| part.flags.contains(flag)) {
            let entry = &self.table[mapped(part)];
            let range = part.range.intersection(Range { begin: copied_until, end: u64::MAX });
            if range.is_empty() || !due(part, entry) {
                continue;
            }
            copied_until = range.end;
            let (device, address) = (&mut self.device, entry.translate(range.begin));
            let bytes = caller.memory.write(range.begin, range.length(), "a mapped range")?;
            match direction {
                Direction::ToDevice => {
                    self.attachments.upload(device, queue, range, address, bytes)
                }
                Direction::FromDevice => {
                    self.attachments.download(device, queue, range, address, bytes)
                }
            }?;
            // The copy is made, so too many sites can no longer be a reason to refuse it.
            let site = Site::of(&items[part.item as usize], &caller.memory)?;
            let site = caller.sites.intern(site).unwrap_or(entry.site);
            caller.sink.record(Event::Synchronised { direction, range, site });
        }
        Ok(())
    }

    fn attach(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: QueueId,
        items: &[MapItem],
    ) -> Result<()> {
        self.list.find_attaching(items);
        for part in &self.list.attaching {
            let MapItem { slot, base, .. } = items[part.item as usize];
            let Found::Contained(holder) = self.table.find(Range::new(slot, SLOT_BYTES)?) else {
                continue;
            };
            let value = self.table[mapped(part)].translate(base);
            let written = self.attachments.set(slot, value);
            if written {
                let address = self.table[holder].translate(slot);
                self.device.upload(queue, address, &value.to_le_bytes())?;
            }
            caller.sink.record(Event::Attached { written });
        }
        Ok(())
    }
}

#[inline]
pub(super) fn mapped(part: &Part) -> EntryId {
    part.entry().expect("the list keeps only mapped parts")
}

/// Whether the parts of one entry move its dynamic count, and whether its hold count.
#[inline]
fn counts_moved(entry: &Entry, parts: &[Part]) -> (bool, bool) {
    let holding = parts.iter().filter(|part| part.flags.contains(MapFlags::HOLD)).count();
    (holding < parts.len() && entry.kind == MappingKind::Counted, holding > 0)
}
