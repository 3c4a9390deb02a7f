//! Random things for a guest to do, in a memory so small that they collide.

use offhost_abi::{DeviceAddress, Handle, MapFlags, MapItem, Record};
use offhost_core::Result;
use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::rig::*;

/// Most ranges are all or part of one of a few neighbouring objects.
const OBJECTS: u64 = 4;
const OBJECT_BYTES: u64 = 24;
const FIRST_OBJECT: u64 = 16;
const GUEST_BYTES: u64 = FIRST_OBJECT + OBJECTS * OBJECT_BYTES + 16;

/// The size of the allocation that associations share.
pub const POOL_BYTES: u64 = 64;
pub const AMPLE_QUOTA: u64 = 1 << 20;
const TIGHT_QUOTA: u64 = 512;

#[derive(Clone, Copy, Debug)]
pub enum Verb {
    Enter,
    Exit,
    Update,
    /// The kernel adds 1 to every byte that this item gives it.
    Launch(MapItem),
}

#[derive(Clone, Debug)]
pub enum Step {
    List(Verb, Vec<MapItem>),
    Associate {
        begin: u64,
        length: u64,
        pool_offset: u64,
    },
    Disassociate {
        begin: u64,
    },
    /// The guest adds 16 to every byte of a range.
    GuestWrite {
        begin: u64,
        length: u64,
    },
    /// A kernel without a list adds 1 to every byte of the mapping at this address.
    KernelWrite {
        inside: u64,
    },
}

fn object() -> impl Strategy<Value = u64> {
    (0..OBJECTS).prop_map(|number| FIRST_OBJECT + number * OBJECT_BYTES)
}

/// A begin and a length.
fn range() -> impl Strategy<Value = (u64, u64)> {
    let part = (object(), 0..3u64, 1..3u64);
    prop_oneof![
        8 => (object(), Just(OBJECT_BYTES)),
        5 => part.prop_map(|(object, first, words)| (object + 8 * first, 8 * words.min(3 - first))),
        2 => (object(), 0..4u64).prop_map(|(object, word)| (object + 8 * word, 0)),
        1 => (object(), Just(2 * OBJECT_BYTES)),
        2 => (1..GUEST_BYTES - 16, 1..16u64),
    ]
}

fn flags() -> impl Strategy<Value = MapFlags> {
    let chance =
        |flag, odds| weighted(odds).prop_map(move |on| if on { flag } else { MapFlags::empty() });
    let count = prop_oneof![7 => Just(MapFlags::empty()), 1 => Just(HOLD), 1 => Just(DELETE)];
    let copies = (chance(TO, 0.6), chance(FROM, 0.6), chance(ALWAYS, 0.2));
    (count, copies, chance(IMPLICIT, 0.25), chance(PRESENT, 0.04)).prop_map(
        |(count, (to, from, always), implicit, present)| {
            count | to | from | always | implicit | present
        },
    )
}

fn slot() -> impl Strategy<Value = u64> {
    prop_oneof![
        5 => Just(0),
        4 => object().prop_map(|object| object + 8),
        1 => (object(), 0..OBJECT_BYTES).prop_map(|(object, offset)| object + offset),
    ]
}

fn item() -> impl Strategy<Value = MapItem> {
    let alignment = prop_oneof![10 => Just(0), 1 => select(&[8, 256, 512])];
    let faults = (weighted(0.008), weighted(0.008));
    (range(), flags(), slot(), select(&[0, 0, 8]), alignment, 0..2u32, faults).prop_map(
        |((begin, length), flags, slot, lead, alignment, line, (too_long, contradictory))| {
            MapItem {
                begin,
                length: if too_long { GUEST_BYTES } else { length },
                flags: if contradictory { HOLD | DELETE } else { flags },
                base: begin.wrapping_sub(lead),
                slot,
                alignment,
                line,
                ..MapItem::new()
            }
        },
    )
}

pub fn list() -> impl Strategy<Value = Vec<MapItem>> {
    vec(item(), 1..=5)
}

pub fn verb_and_list() -> impl Strategy<Value = (Verb, Vec<MapItem>)> {
    prop_oneof![
        3 => (Just(Verb::Enter), list()),
        4 => (Just(Verb::Exit), list()),
        2 => (Just(Verb::Update), list()),
        3 => list().prop_map(|items| (Verb::Launch(items[0]), items)),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    let association = (range(), select(&[0, 0, 0, 24, 48]));
    prop_oneof![
        12 => verb_and_list().prop_map(|(verb, items)| Step::List(verb, items)),
        1 => association.prop_map(|((begin, length), pool_offset)| {
            Step::Associate { begin, length, pool_offset }
        }),
        2 => range().prop_map(|(begin, _)| Step::Disassociate { begin }),
        2 => range().prop_map(|(begin, length)| Step::GuestWrite { begin, length }),
        2 => range().prop_map(|(inside, _)| Step::KernelWrite { inside }),
    ]
}

/// A quota, and what the guest does under it.
pub fn history(most_steps: usize) -> impl Strategy<Value = (u64, Vec<Step>)> {
    (select(&[AMPLE_QUOTA, AMPLE_QUOTA, TIGHT_QUOTA]), vec(step(), 0..=most_steps))
}

/// Carries steps out on a real context.
pub struct Player {
    pub rig: Rig,
    pub pool: DeviceAddress,
    increment: Handle,
}

impl Player {
    pub fn new(quota: u64) -> Self {
        let mut rig = Rig::with_quota(quota, 1024);
        let increment = rig.word_kernel(|memory, [base, offset, length]| {
            if length > 0 {
                let bytes = memory.slice(base.wrapping_add(offset), length);
                bytes.iter_mut().for_each(|byte| *byte = byte.wrapping_add(1));
            }
        });
        rig.memory = (0..GUEST_BYTES as u8).collect();
        Self { pool: rig.context.allocate(POOL_BYTES).unwrap(), rig, increment }
    }

    /// Plays a whole history, in which any step may be refused.
    pub fn after((quota, steps): &(u64, Vec<Step>)) -> Self {
        let mut player = Self::new(*quota);
        steps.iter().for_each(|step| _ = player.play(step));
        player
    }

    pub fn play(&mut self, step: &Step) -> Result<()> {
        let (rig, launch) = (&mut self.rig, one_thread(self.increment));
        match *step {
            Step::List(Verb::Enter, ref items) => rig.enter(items),
            Step::List(Verb::Exit, ref items) => rig.exit(items),
            Step::List(Verb::Update, ref items) => rig.update(items),
            Step::List(Verb::Launch(written), ref items) => {
                let (mut begin, mut end) = (written.begin, written.begin + written.length);
                if let Some(row) = rig.table().iter().find(|row| row.begin < end && begin < row.end)
                {
                    (begin, end) = (begin.max(row.begin), end.min(row.end));
                }
                let base = base_of_item(items.iter().position(|item| *item == written).unwrap());
                let offset = word(begin.wrapping_sub(written.base));
                rig.submit(&launch, items, &[base, offset, word(end - begin)])
            }
            Step::Associate { begin, length, pool_offset } => {
                rig.associate(Var::at(begin, length), self.pool + pool_offset)
            }
            Step::Disassociate { begin } => rig.disassociate(Var::at(begin, 0)),
            Step::GuestWrite { begin, length } => {
                let bytes = rig.memory.iter_mut().skip(begin as usize).take(length as usize);
                bytes.for_each(|byte| *byte = byte.wrapping_add(16));
                Ok(())
            }
            Step::KernelWrite { inside } => {
                let found = rig.context.look_up(inside, 0)?;
                let offset = word(found.begin.wrapping_sub(inside));
                rig.submit(&launch, &[], &[word(found.address), offset, word(found.length)])
            }
        }
    }
}
