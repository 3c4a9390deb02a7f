//! Counts, copies and placement, flag by flag.

use offhost_abi::{MapItem, MappingInfo, MappingKind, Record, Relation, Status};
use offhost_core::Result;

use crate::device::POISON;
use crate::rig::*;

const UNSET: i32 = i32::from_le_bytes([POISON; 4]);

/// A rig in which `a` is mapped once. It holds 1, 2 in the guest and 10, 20 on the device.
fn diverged() -> (Rig, Var) {
    let mut rig = Rig::new();
    let a = rig.ints("a", [1, 2]);
    rig.enter(&[alloc(a)]).unwrap();
    rig.set_device_ints(a, [10, 20]);
    (rig, a)
}

#[test]
fn a_new_mapping_is_filled_only_on_request() -> Result<()> {
    let mut rig = Rig::new();
    let [a, b, c] = ["a", "b", "c"].map(|name| rig.ints(name, [1]));
    rig.enter(&[alloc(a), from(b), to(c)])?;
    assert_eq!([a, b, c].map(|var| rig.device_ints(var)), [[UNSET], [UNSET], [1]]);
    Ok(())
}

#[test]
fn only_the_first_enter_and_the_last_exit_copy() -> Result<()> {
    let (mut rig, a) = diverged();
    rig.enter(&[to(a)])?;
    assert_eq!((rig.counts(a), rig.device_ints(a)), (Some((2, 0)), vec![10, 20]));
    rig.exit(&[from(a)])?;
    assert_eq!((rig.counts(a), rig.guest_ints(a)), (Some((1, 0)), vec![1, 2]));
    rig.exit(&[from(a)])?;
    assert_eq!((rig.counts(a), rig.guest_ints(a)), (None, vec![10, 20]));
    Ok(())
}

#[test]
fn a_release_copies_nothing() -> Result<()> {
    let (mut rig, a) = diverged();
    rig.exit(&[map(ALWAYS | TO, a)])?;
    assert_eq!((rig.counts(a), rig.guest_ints(a)), (None, vec![1, 2]));
    Ok(())
}

#[test]
fn a_section_moves_the_count_of_its_mapping_and_copies_only_itself() -> Result<()> {
    let (mut rig, a) = diverged();
    rig.enter(&[alloc(a.section(0, 1))])?;
    assert_eq!(rig.counts(a), Some((2, 0)));
    rig.exit(&[alloc(a)])?;
    rig.exit(&[from(a.section(1, 1))])?;
    assert_eq!((rig.counts(a), rig.guest_ints(a)), (None, vec![1, 20]));
    Ok(())
}

#[test]
fn items_of_one_mapping_move_its_count_once() -> Result<()> {
    let (mut rig, a) = diverged();
    let halves = [from(a.section(0, 1)), from(a.section(1, 1))];
    rig.enter(&halves)?;
    assert_eq!(rig.counts(a), Some((2, 0)));
    rig.exit(&halves)?;
    assert_eq!(rig.counts(a), Some((1, 0)));
    rig.exit(&halves)?;
    assert_eq!((rig.counts(a), rig.guest_ints(a)), (None, vec![10, 20]));
    Ok(())
}

#[test]
fn neighbours_in_one_list_get_a_mapping_each() -> Result<()> {
    let mut rig = Rig::new();
    let a = rig.ints("a", 0..4);
    rig.enter(&[to(a.section(0, 2)), to(a.section(2, 2))])?;
    assert_eq!(rig.table().len(), 2);
    Ok(())
}

#[test]
fn always_copies_whatever_the_count() -> Result<()> {
    let (mut rig, a) = diverged();
    rig.enter(&[map(ALWAYS | TO, a.section(0, 1)), map(ALWAYS, a), to(a)])?;
    assert_eq!(rig.device_ints(a), [1, 20]);
    rig.exit(&[map(ALWAYS | FROM, a)])?;
    assert_eq!((rig.counts(a), rig.guest_ints(a)), (Some((1, 0)), vec![1, 20]));
    Ok(())
}

#[test]
fn delete_on_one_item_ends_the_mapping_for_all() -> Result<()> {
    let (mut rig, a) = diverged();
    rig.enter(&[alloc(a)])?;
    rig.enter(&[alloc(a)])?;
    rig.exit(&[from(a.section(0, 1)), map(DELETE, a.section(1, 1))])?;
    assert_eq!((rig.counts(a), rig.guest_ints(a)), (None, vec![10, 2]));
    Ok(())
}

#[test]
fn a_hold_outlasts_delete() -> Result<()> {
    let (mut rig, a) = diverged();
    rig.enter(&[map(HOLD, a)])?;
    assert_eq!(rig.counts(a), Some((1, 1)));
    rig.exit(&[map(DELETE | FROM, a)])?;
    assert_eq!((rig.counts(a), rig.guest_ints(a)), (Some((0, 1)), vec![1, 2]));
    rig.exit(&[map(HOLD | FROM, a)])?;
    assert_eq!((rig.counts(a), rig.guest_ints(a)), (None, vec![10, 20]));
    Ok(())
}

#[test]
fn neither_count_goes_below_zero() -> Result<()> {
    let mut rig = Rig::new();
    let [held, counted] = ["held", "counted"].map(|name| rig.ints(name, [1]));
    rig.enter(&[map(HOLD, held), alloc(counted)])?;
    rig.exit(&[alloc(held), map(HOLD, counted)])?;
    assert_eq!((rig.counts(held), rig.counts(counted)), (Some((0, 1)), Some((1, 0))));
    Ok(())
}

#[test]
fn a_list_with_and_without_hold_moves_both_counts() -> Result<()> {
    let (mut rig, a) = diverged();
    rig.enter(&[map(HOLD, a), alloc(a), map(HOLD, a)])?;
    assert_eq!(rig.counts(a), Some((2, 1)));
    Ok(())
}

#[test]
fn present_accepts_what_is_mapped() -> Result<()> {
    let (mut rig, a) = diverged();
    rig.enter(&[map(PRESENT, a.section(1, 1))])?;
    rig.update(&[map(PRESENT | FROM, a)])?;
    assert_eq!((rig.counts(a), rig.guest_ints(a)), (Some((2, 0)), vec![10, 20]));
    rig.exit(&[map(PRESENT, a)])?;
    assert_eq!(rig.counts(a), Some((1, 0)));
    Ok(())
}

#[test]
fn an_update_copies_just_its_ranges_and_moves_no_count() -> Result<()> {
    let (mut rig, a) = diverged();
    rig.update(&[to(a.section(0, 1))])?;
    assert_eq!((rig.guest_ints(a), rig.device_ints(a)), (vec![1, 2], vec![1, 20]));
    rig.set_guest_ints(a, [3, 4]);
    rig.update(&[from(a.section(1, 1))])?;
    assert_eq!((rig.counts(a), rig.guest_ints(a)), (Some((1, 0)), vec![3, 20]));
    Ok(())
}

#[test]
fn an_update_uploads_before_it_downloads() -> Result<()> {
    let (mut rig, a) = diverged();
    rig.update(&[from(a), to(a.section(1, 1))])?;
    assert_eq!((rig.guest_ints(a), rig.device_ints(a)), (vec![10, 2], vec![10, 2]));
    Ok(())
}

#[test]
fn exit_and_update_pass_over_what_is_absent_or_only_partly_mapped() -> Result<()> {
    let mut rig = Rig::new();
    let (u, absent) = (rig.ints("u", 0..4), rig.ints("absent", [1]));
    rig.enter(&[alloc(u.section(1, 2))])?;
    let before = (rig.table(), rig.device.requests());

    let items = [u, u.section(0, 2), u.section(2, 2), absent].map(tofrom);
    rig.update(&items)?;
    rig.exit(&items)?;
    assert_eq!((rig.table(), rig.device.requests()), before);
    Ok(())
}

#[test]
fn an_exit_takes_items_that_overlap_each_other_and_copies_each_byte_once() -> Result<()> {
    let mut rig = Rig::new();
    let u = rig.ints("u", [0; 4]);
    rig.enter(&[alloc(u)])?;
    rig.set_device_ints(u, [1, 2, 3, 4]);
    rig.exit(&[from(u.section(0, 2)), from(u.section(1, 2))])?;
    assert_eq!((rig.counts(u), rig.guest_ints(u)), (None, vec![1, 2, 3, 0]));
    assert_eq!(rig.device.requests().downloaded_bytes, 12);
    Ok(())
}

#[test]
fn an_implicit_item_copies_only_what_its_mapping_covers() -> Result<()> {
    let mut rig = Rig::new();
    let u = rig.ints("u", 0..4);
    let middle = u.section(1, 2);
    rig.enter(&[alloc(middle)])?;

    rig.enter(&[map(IMPLICIT | ALWAYS | TO, u)])?;
    assert_eq!((rig.counts(middle), rig.device_ints(middle)), (Some((2, 0)), vec![1, 2]));
    rig.set_device_ints(middle, [10, 20]);
    rig.exit(&[map(IMPLICIT | DELETE | FROM, u)])?;
    assert_eq!((rig.table(), rig.guest_ints(u)), (vec![], vec![0, 10, 20, 3]));
    Ok(())
}

#[test]
fn an_implicit_item_that_meets_no_mapping_makes_one() -> Result<()> {
    let mut rig = Rig::new();
    let u = rig.ints("u", 0..4);
    rig.enter(&[map(IMPLICIT | TO, u)])?;
    assert_eq!(rig.device_ints(u), [0, 1, 2, 3]);
    Ok(())
}

#[test]
fn an_implicit_item_cannot_choose_between_two_mappings() -> Result<()> {
    let mut rig = Rig::new();
    let u = rig.ints("u", 0..4);
    rig.enter(&[alloc(u.section(0, 1)), alloc(u.section(3, 1))])?;
    assert_refused(rig.enter(&[map(IMPLICIT, u)]), Status::Overlap);
    Ok(())
}

#[test]
fn an_empty_item_counts_inside_a_mapping_but_not_at_its_end() -> Result<()> {
    let (mut rig, a) = diverged();
    for (index, count) in [(0, 2), (1, 3), (2, 3)] {
        rig.enter(&[tofrom(a.section(index, 0))])?;
        assert_eq!(rig.counts(a), Some((count, 0)));
    }
    rig.exit(&[map(DELETE | FROM, a.section(1, 0))])?;
    assert_eq!((rig.table(), rig.guest_ints(a)), (vec![], vec![1, 2]));
    Ok(())
}

#[test]
fn an_empty_item_is_translated_if_mapped_and_else_passed_on() -> Result<()> {
    let (mut rig, a) = diverged();
    let seen = rig.bytes("seen", &[0; 8]);
    let far = Var::at(u64::MAX, 0);
    for (pointer, expected) in [(a, rig.address(a)), (Var::at(0, 0), 0), (far, u64::MAX)] {
        let items = [from(seen), tofrom(pointer.section(0, 0))];
        rig.launch(&items, [base_of_item(0), base_of_item(1)], |memory, [seen, pointer]| {
            memory.write(seen, &pointer.to_le_bytes());
        })?;
        assert_eq!(rig.guest_pointer(seen), expected);
    }
    Ok(())
}

#[test]
fn an_absent_empty_item_takes_no_memory() -> Result<()> {
    let mut rig = Rig::new();
    let a = rig.ints("a", [1]);
    rig.enter(&[to(a.section(0, 0))])?;
    assert_eq!((rig.table(), rig.device.requests().reserves), (vec![], 0));
    Ok(())
}

#[test]
fn a_device_address_has_the_low_bits_of_the_guest_address() -> Result<()> {
    let mut rig = Rig::new();
    rig.memory.resize(1024, 0);
    for begin in (1..1000).step_by(13) {
        let var = Var::at(begin, 13);
        rig.enter(&[alloc(var)])?;
        assert_eq!(rig.address(var) % 64, begin % 64);
    }
    Ok(())
}

#[test]
fn an_item_gets_the_alignment_that_it_asks_for() -> Result<()> {
    let mut rig = Rig::new();
    for alignment in (0..=21).map(|power| 1 << power) {
        let odd = rig.bytes("odd", &[0; 8]).field(3, 5);
        // The request counts even when it shares the mapping with an item that makes none.
        rig.enter(&[alloc(odd), alloc(odd.field(0, 1).aligned(alignment))])?;
        assert_eq!(rig.address(odd) % u64::from(alignment), 0, "alignment {alignment}");
    }
    Ok(())
}

#[test]
fn a_look_up_describes_the_mapping() -> Result<()> {
    let (mut rig, a) = diverged();
    rig.enter(&[alloc(a), map(HOLD, a)])?;
    let expected = MappingInfo {
        relation: Relation::CONTAINED,
        begin: a.begin(),
        length: 8,
        address: rig.table()[0].address + 4,
        dynamic_count: 2,
        hold_count: 1,
        kind: MappingKind::Counted as u32,
        ..MappingInfo::new()
    };
    assert_eq!(rig.context.look_up(a.begin() + 4, 4)?, expected);
    assert_eq!(rig.context.look_up(a.begin() - 4, 8)?.address, expected.address - 8);
    assert_eq!(rig.context.look_up(a.begin() - 4, 4)?, MappingInfo::new());
    assert_refused(rig.context.look_up(2, u64::MAX), Status::OutOfBounds);
    Ok(())
}

#[test]
fn a_mapping_keeps_its_name_and_place_when_the_guest_reuses_the_text() -> Result<()> {
    let mut rig = Rig::new();
    let (a, file) = (rig.ints("a", [1]), rig.bytes("", b"main.c"));
    rig.enter(&[MapItem { file: file.begin(), file_length: 6, line: 12, ..to(a) }])?;
    rig.memory.fill(0);

    let site = rig.context.mappings().next().unwrap().site;
    assert_eq!(rig.sites.get(site).to_string(), "`a` (main.c:12)");
    Ok(())
}
