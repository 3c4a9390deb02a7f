//! Queues and events.

use offhost_abi::{DEFAULT_QUEUE, Status, limits};
use offhost_core::Result;

use crate::rig::*;

#[test]
fn queues_are_independent_until_one_awaits_an_event_of_another() -> Result<()> {
    let mut rig = Rig::new();
    let (a, block) = (rig.ints("a", [0]), rig.context.allocate(4)?);
    let (queue, filled) = (rig.context.create_queue()?, rig.context.create_event()?);
    rig.context.fill(queue, block, 0xFF, 4)?;
    rig.context.record_event(queue, filled)?;

    rig.copy_from(block, a)?;
    assert!(!rig.context.query_event(filled)?);
    rig.context.wait_on_queue(DEFAULT_QUEUE, filled)?;
    rig.copy_from(block, a)?;
    assert_eq!(rig.guest_ints(a), [-1]);
    Ok(())
}

#[test]
fn a_map_list_works_on_the_queue_that_it_is_given() -> Result<()> {
    let mut rig = Rig::new();
    let a = rig.ints("a", [1]);
    let (s, p) = rig.struct_pointing_to("s", a);
    rig.queue = rig.context.create_queue()?;
    rig.launch(&[to(s), tofrom(a.via(p))], [base_of_item(0)], |memory, [s]| {
        let a = memory.pointer(s + 8);
        memory.set_int(a, 0, memory.int(a, 0) + 1);
    })?;
    assert_eq!(rig.guest_ints(a), [2]);
    Ok(())
}

#[test]
fn events_can_be_waited_for_and_timed() -> Result<()> {
    let context = &mut Rig::new().context;
    let (start, end) = (context.create_event()?, context.create_event()?);
    context.record_event(DEFAULT_QUEUE, start)?;
    context.record_event(DEFAULT_QUEUE, end)?;

    context.wait_for_event(start)?;
    assert_eq!((context.query_event(start)?, context.query_event(end)?), (true, false));
    assert_eq!(context.elapsed(start, end)?, 1);
    Ok(())
}

#[test]
fn an_event_is_of_no_use_before_it_is_recorded_or_after_it_is_destroyed() -> Result<()> {
    let context = &mut Rig::new().context;
    let destroyed = context.create_event()?;
    context.record_event(DEFAULT_QUEUE, destroyed)?;
    context.destroy_event(destroyed)?;
    let new = context.create_event()?;

    for (event, status) in [(new, Status::InvalidArgument), (destroyed, Status::InvalidHandle)] {
        assert_refused(context.query_event(event), status);
        assert_refused(context.wait_for_event(event), status);
        assert_refused(context.wait_on_queue(DEFAULT_QUEUE, event), status);
        assert_refused(context.elapsed(event, event), status);
    }
    assert_refused(context.record_event(DEFAULT_QUEUE, destroyed), Status::InvalidHandle);
    Ok(())
}

#[test]
fn a_destroyed_queue_takes_no_more_work() -> Result<()> {
    let mut rig = Rig::new();
    let (a, block) = (rig.ints("a", [1]), rig.context.allocate(4)?);
    rig.queue = rig.context.create_queue()?;
    rig.context.destroy_queue(rig.queue)?;
    rig.context.create_queue()?;

    for result in [
        rig.enter(&[to(a)]),
        rig.exit(&[from(a)]),
        rig.update(&[to(a)]),
        rig.launch(&[to(a)], [], |_, []| {}),
        rig.copy_to(block, a),
        rig.copy_from(block, a),
        rig.context.fill(rig.queue, block, 0, 4),
        rig.context.wait(rig.queue),
        rig.context.destroy_queue(rig.queue),
    ] {
        assert_refused(result, Status::InvalidHandle);
    }
    Ok(())
}

#[test]
fn the_default_queue_is_permanent_and_the_others_are_limited() -> Result<()> {
    let context = &mut Rig::new().context;
    assert_refused(context.destroy_queue(DEFAULT_QUEUE), Status::InvalidArgument);
    (0..limits::QUEUES).try_for_each(|_| context.create_queue().map(drop))?;
    assert_refused(context.create_queue(), Status::LimitExceeded);
    Ok(())
}
