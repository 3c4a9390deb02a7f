//! A list that is refused has no effect, though its other items are sound.

use offhost_abi::{MapFlags, MapItem, Status, limits};
use offhost_core::Result;

use crate::rig::*;

type Operation = fn(&mut Rig, &[MapItem]) -> Result<()>;

const LAUNCH: Operation = |rig, items| rig.launch(items, [], |_, []| {});
const ENTERING: &[Operation] = &[Rig::enter, LAUNCH];
const ALL: &[Operation] = &[Rig::enter, LAUNCH, Rig::exit, Rig::update];

/// Puts the `faulty` items among sound ones, and returns the message of the refusal.
///
/// They are made from `u`: 1,000 ints, more than the quota, of which `u[10:10]` is mapped.
#[track_caller]
fn assert_without_effect<const N: usize>(
    operations: &[Operation],
    status: Status,
    faulty: impl Fn(Var) -> [MapItem; N],
) -> String {
    let mut message = String::new();
    for operation in operations {
        let mut rig = Rig::with_quota(2048, 2048);
        let fresh = rig.ints("fresh", [1, 2]);
        let (live, p) = rig.struct_pointing_to("live", fresh);
        let u = rig.ints("u", 0..1000);
        rig.enter(&[alloc(live), alloc(u.section(10, 10))]).unwrap();
        let state = |rig: &Rig| {
            let bytes = (rig.memory.clone(), rig.device.settled().bytes);
            let log = Log { cache_misses: 0, ..rig.log.clone() };
            (rig.table(), rig.context.used_bytes(), log, bytes)
        };
        let before = state(&rig);

        let sound = [tofrom(fresh.via(p)), map(ALWAYS | TO | FROM, live)];
        message = assert_refused(operation(&mut rig, &[&sound[..], &faulty(u)].concat()), status);
        assert_eq!(state(&rig), before);
        operation(&mut rig, &sound).unwrap();
    }
    message
}

#[test]
fn a_partial_overlap_with_a_mapping() {
    for (first, count) in [(5, 10), (15, 10), (5, 20)] {
        assert_without_effect(ENTERING, Status::Overlap, |u| [to(u.section(first, count))]);
    }
}

#[test]
fn an_overlap_is_reported_with_both_ranges() -> Result<()> {
    let mut rig = Rig::new();
    rig.memory.resize(0x100, 0);
    rig.enter(&[alloc(Var::at(0x10, 0x20))])?;
    let message = assert_refused(rig.enter(&[alloc(Var::at(0x20, 0x20))]), Status::Overlap);
    assert_mentions(&message, &["[0x10, 0x30)", "[0x20, 0x40)"]);
    Ok(())
}

#[test]
fn a_partial_overlap_between_items() {
    let crossing = |u: Var, first| [to(u.section(first, 4)), to(u.section(first + 2, 4))];
    assert_without_effect(ENTERING, Status::Overlap, |u| crossing(u, 30));
    assert_without_effect(ENTERING, Status::Overlap, |u| crossing(u, 10));
    assert_without_effect(ENTERING, Status::Overlap, |u| {
        let [first, second] = crossing(u, 30);
        [first, second, alloc(u.section(25, 20))]
    });
}

#[test]
fn an_item_that_the_mapping_of_an_implicit_item_around_it_leaves_out() {
    assert_without_effect(ENTERING, Status::Overlap, |u| [map(IMPLICIT, u), to(u.section(30, 1))]);
}

#[test]
fn present_for_what_is_not_wholly_mapped() {
    for (first, count) in [(30, 1), (30, 0), (15, 10)] {
        let message = assert_without_effect(ALL, Status::NotPresent, |u| {
            [map(PRESENT, u.section(first, count))]
        });
        assert_mentions(&message, &["`u`"]);
    }
}

#[test]
fn more_than_the_quota() {
    let message = assert_without_effect(ENTERING, Status::OutOfMemory, |u| {
        [to(u.section(100, 300)), to(u.section(110, 1)), to(u.section(500, 300))]
    });
    assert_mentions(&message, &["`u`", QUOTA_SETTING]);
}

#[test]
fn an_address_outside_guest_memory() {
    let faults: [fn(Var) -> MapItem; 6] = [
        |u| to(u.section(999, 2)),
        |u| to(u.field(100, u64::MAX)),
        |_| to(Var::at(u64::MAX, 1)),
        |u| to(u.section(30, 1).via(u.section(999, 2))),
        |u| MapItem { name: u64::MAX, ..to(u.section(30, 1)) },
        |u| MapItem { file: 1 << 32, file_length: 1, ..to(u.section(30, 1)) },
    ];
    for fault in faults {
        assert_without_effect(ALL, Status::OutOfBounds, |u| [fault(u)]);
    }
}

#[test]
fn flags_or_an_alignment_that_make_no_sense() {
    for flags in [HOLD | DELETE, MapFlags::from_bits_retain(1 << 31)] {
        assert_without_effect(ALL, Status::InvalidArgument, |u| [map(flags, u.section(10, 10))]);
    }
    assert_without_effect(ALL, Status::InvalidArgument, |u| [to(u.section(30, 1).aligned(48))]);
}

#[test]
fn an_alignment_or_a_name_past_its_limit() {
    let (alignment, name_length) = (2 * limits::ALIGNMENT as u32, limits::NAME_BYTES as u32 + 1);
    assert_without_effect(ALL, Status::LimitExceeded, |u| [to(u.aligned(alignment))]);
    assert_without_effect(ALL, Status::LimitExceeded, |u| [MapItem { name_length, ..to(u) }]);
}

#[test]
fn a_list_with_two_faults_gives_the_same_error_in_either_order() -> Result<()> {
    let mut rig = Rig::new();
    let u = rig.ints("u", 0..4);
    rig.enter(&[alloc(u.section(1, 2))])?;
    for [first, second] in [[to(u.section(0, 5)), map(HOLD | DELETE, u)], [to(u), map(PRESENT, u)]]
    {
        let errors = [[first, second], [second, first]].map(|items| rig.enter(&items).unwrap_err());
        assert_eq!(errors[0].status(), errors[1].status());
        assert_eq!(errors[0].message(), errors[1].message());
    }
    Ok(())
}
