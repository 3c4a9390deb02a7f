//! Pointers inside mapped memory.

use offhost_core::Result;

use crate::rig::*;

/// A rig with an array `a`, and a struct `s` whose member `p` points to it. Nothing is mapped.
fn linked() -> (Rig, [Var; 3]) {
    let mut rig = Rig::new();
    let a = rig.ints("a", 0..10);
    let (s, p) = rig.struct_pointing_to("s", a);
    (rig, [a, s, p])
}

fn attached() -> (Rig, [Var; 3]) {
    let (mut rig, [a, s, p]) = linked();
    rig.enter(&[to(s), to(a.via(p))]).unwrap();
    (rig, [a, s, p])
}

#[test]
fn a_slot_points_as_far_before_a_section_as_the_guest_pointer_does() -> Result<()> {
    let (mut rig, [a, s, p]) = linked();
    let section = a.section(3, 4);
    rig.enter(&[to(s), to(section.via(p))])?;
    assert_eq!(rig.device_pointer(p), rig.address(section) - 12);
    Ok(())
}

#[test]
fn attaching_works_when_both_ends_were_present_and_takes_no_reference() -> Result<()> {
    let (mut rig, [a, s, p]) = linked();
    rig.enter(&[to(s), to(a)])?;
    assert_eq!(rig.device_pointer(p), a.begin());

    rig.enter(&[alloc(a.section(0, 0).via(p))])?;
    assert_eq!(rig.device_pointer(p), rig.address(a));
    assert_eq!((rig.counts(s), rig.counts(a)), (Some((1, 0)), Some((2, 0))));
    Ok(())
}

#[test]
fn an_absent_target_leaves_the_slot_as_copied() -> Result<()> {
    let (mut rig, [a, s, p]) = linked();
    rig.enter(&[to(s), to(a.section(0, 0).via(p))])?;
    assert_eq!((rig.device_pointer(p), rig.pointer_updates()), (a.begin(), (0, 0)));
    Ok(())
}

#[test]
fn a_slot_that_is_only_half_mapped_counts_as_absent() -> Result<()> {
    let (mut rig, [a, s, p]) = linked();
    rig.enter(&[alloc(s.field(0, 12)), alloc(a.via(p))])?;
    assert_eq!((rig.pointer_updates(), rig.device.requests().uploads), ((0, 0), 0));
    Ok(())
}

#[test]
fn a_repeated_map_sends_the_device_nothing() -> Result<()> {
    let (mut rig, [a, s, p]) = attached();
    let before = rig.device.requests();
    rig.enter(&[to(s), to(a.via(p))])?;
    assert_eq!((rig.device.requests(), rig.pointer_updates()), (before, (1, 1)));
    Ok(())
}

#[test]
fn a_slot_follows_a_target_that_returns_elsewhere() -> Result<()> {
    let (mut rig, [a, _, p]) = attached();
    let old = rig.address(a);
    rig.exit(&[from(a)])?;
    let squatter = rig.ints("squatter", 0..4);
    rig.enter(&[alloc(squatter)])?;

    rig.enter(&[to(a.via(p))])?;
    assert_ne!(rig.address(a), old);
    assert_eq!((rig.device_pointer(p), rig.pointer_updates()), (rig.address(a), (2, 0)));
    Ok(())
}

#[test]
fn a_slot_is_not_rewritten_for_a_target_that_returns_to_its_place() -> Result<()> {
    let (mut rig, [a, _, p]) = attached();
    rig.exit(&[from(a)])?;
    rig.enter(&[to(a.via(p))])?;
    assert_eq!((rig.device_pointer(p), rig.pointer_updates()), (rig.address(a), (1, 1)));
    Ok(())
}

#[test]
fn copies_to_the_device_spare_the_slot() -> Result<()> {
    let (mut rig, [a, s, p]) = attached();
    rig.set_guest_ints(s, [1, 2, -1, -1]);
    rig.update(&[to(s)])?;
    rig.update(&[to(p.field(2, 3))])?;
    rig.enter(&[map(ALWAYS | TO, s)])?;
    assert_eq!(rig.device_ints(s)[..2], [1, 2]);
    assert_eq!(rig.device_pointer(p), rig.address(a));
    Ok(())
}

#[test]
fn copies_from_the_device_keep_what_the_guest_has_since_put_in_the_slot() -> Result<()> {
    let (mut rig, [_, s, p]) = attached();
    rig.set_device_ints(s, [1, 2]);
    rig.set_guest_ints(p, [-1, -1]);
    rig.update(&[from(s.field(4, 7))])?;
    assert_eq!(rig.guest_ints(s), [0, 2, -1, -1]);
    rig.exit(&[from(s)])?;
    assert_eq!(rig.guest_ints(s), [1, 2, -1, -1]);
    Ok(())
}

#[test]
fn a_copy_beside_a_slot_does_not_touch_it() -> Result<()> {
    let (mut rig, [_, s, p]) = attached();
    rig.set_device_ints(p, [5, 6]);
    rig.update(&[to(s.field(0, 8))])?;
    assert_eq!(rig.device_ints(p), [5, 6]);
    Ok(())
}

#[test]
fn attachments_end_with_the_mapping_that_holds_them() -> Result<()> {
    let (mut rig, [a, s, p]) = attached();
    rig.exit(&[from(s)])?;
    rig.enter(&[to(s)])?;
    assert_eq!(rig.device_pointer(p), a.begin());
    rig.enter(&[alloc(a.via(p))])?;
    assert_eq!((rig.device_pointer(p), rig.pointer_updates()), (rig.address(a), (2, 0)));
    Ok(())
}

#[test]
fn of_two_sections_behind_one_slot_the_lower_wins() -> Result<()> {
    let (mut rig, [a, s, p]) = linked();
    let (low, high) = (a.section(0, 2), a.section(6, 2));
    rig.enter(&[to(high.via(p)), to(s), to(low.via(p))])?;
    assert_eq!((rig.device_pointer(p), rig.pointer_updates()), (rig.address(low), (1, 0)));
    Ok(())
}

#[test]
fn a_slot_displaces_one_that_it_overlaps() -> Result<()> {
    let (mut rig, [a, s, p]) = attached();
    let shifted = s.field(4, 8);
    rig.enter(&[alloc(a.via(shifted))])?;
    rig.set_guest_ints(p, [-1, -1]);
    rig.update(&[to(s)])?;
    assert_eq!((rig.device_pointer(shifted), rig.device_ints(s)[3]), (rig.address(a), -1));
    Ok(())
}

#[test]
fn slots_survive_copies_of_several_mebibytes() -> Result<()> {
    let (mut rig, [a, ..]) = linked();
    let large = rig.bytes("large", &vec![1; (2 << 20) + 100]);
    // Large copies are made a mebibyte at a time, so one slot lies across such a boundary.
    let slots = [0, (1 << 20) - 3, (2 << 20) + 92].map(|offset| large.field(offset, 8));
    rig.enter(&[alloc(large)])?;
    rig.enter(&slots.map(|slot| alloc(a.via(slot))))?;

    rig.update(&[to(large)])?;
    assert_eq!(slots.map(|slot| rig.device_pointer(slot)), [rig.address(a); 3]);
    rig.guest_bytes(large).fill(2);
    rig.exit(&[from(large)])?;
    for slot in slots {
        assert_eq!(rig.guest_bytes(slot), [2; 8]);
        rig.guest_bytes(slot).fill(1);
    }
    assert!(rig.guest_bytes(large).iter().all(|&byte| byte == 1));
    Ok(())
}
