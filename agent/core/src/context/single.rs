//! Lists of one item, as most are. With nothing to sort or to group, they skip the list's machinery.

use offhost_abi::{INFINITE_COUNT, MapFlags, MapItem, MappingKind};

use super::Context;
use super::list::{Part, Target, check};
use crate::table::Found;
use crate::{Caller, Device, Direction, QueueId, Result, Sink};

/// What is left to the full rules.
const RARE: MapFlags =
    MapFlags::ALWAYS.union(MapFlags::DELETE).union(MapFlags::PRESENT).union(MapFlags::HOLD);

impl<D: Device> Context<D> {
    /// Says whether it has entered the item. If not, nothing has changed.
    #[inline(always)]
    pub(super) fn enter_single(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: QueueId,
        item: &MapItem,
    ) -> Result<bool> {
        if item.flags.intersects(RARE) {
            return Ok(false);
        }
        let range = check(caller, item)?;
        if caller.memory.is_guarded(range) {
            return Ok(false);
        }
        if item.slot != 0 {
            self.attachments.make_room(1)?;
        }
        let id = match self.table.find(range) {
            Found::Contained(id) => {
                let row = &self.table[id];
                let [dynamic, hold] = row.counts();
                if dynamic.max(hold) >= INFINITE_COUNT - 1 {
                    return Ok(false);
                }
                row.set_counts([dynamic + 1, hold]);
                id
            }
            Found::Absent if !range.is_empty() => {
                let id = self.create(caller, item, range, item.alignment)?;
                self.table[id].set_counts([1, 0]);
                self.announce(caller, id, item.flags)?;
                if item.flags.contains(MapFlags::TO) {
                    let part =
                        Part { item: 0, flags: item.flags, range, target: Target::Created(id) };
                    self.copy(caller, queue, self.table[id].site(), part, Direction::ToDevice)?;
                }
                id
            }
            _ => return Ok(false),
        };
        if item.slot != 0 {
            self.attach(caller, queue, item, id, range.begin)?;
        }
        Ok(true)
    }

    /// The same for an exit.
    #[inline(always)]
    pub(super) fn exit_single(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: QueueId,
        item: &MapItem,
    ) -> Result<bool> {
        let range = check(caller, item)?;
        let is_rare = item.flags.intersects(RARE) || caller.memory.is_guarded(range);
        let (false, Found::Contained(id)) = (is_rare, self.table.find(range)) else {
            return Ok(false);
        };
        let row = &self.table[id];
        match row.counts() {
            _ if row.kind() != MappingKind::Counted => {}
            [dynamic, hold] if dynamic > 1 => row.set_counts([dynamic - 1, hold]),
            [1, 0] => {
                row.set_counts([0, 0]);
                if item.flags.contains(MapFlags::FROM) && !range.is_empty() {
                    let part =
                        Part { item: 0, flags: item.flags, range, target: Target::Present(id) };
                    let site = self.site_of_copy(caller, item, id);
                    self.copy(caller, queue, site, part, Direction::FromDevice)?;
                }
                self.release(caller, id)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
