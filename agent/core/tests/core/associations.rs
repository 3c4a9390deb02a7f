//! Associations and bound globals.

use offhost_abi::{DeviceAddress, Handle, INFINITE_COUNT, MappingKind, Status, SymbolKind};
use offhost_core::Result;

use crate::rig::*;

/// A rig with `a`, two ints, associated with the start of a 64-byte allocation.
fn associated() -> (Rig, Var, DeviceAddress) {
    let mut rig = Rig::new();
    let a = rig.ints("a", [1, 2]);
    let allocation = rig.context.allocate(64).unwrap();
    rig.associate(a, allocation).unwrap();
    (rig, a, allocation)
}

/// Loads a program with a global of one int, and gives both handles.
fn load_global(rig: &mut Rig) -> Result<(Handle, Handle)> {
    let program = rig.load(".visible .global .u32 N;")?;
    Ok((program, rig.symbol(program, SymbolKind::Global, "N")?))
}

#[test]
fn enter_and_exit_neither_count_nor_copy_an_association() -> Result<()> {
    let (mut rig, a, allocation) = associated();
    rig.set_device_ints(a, [10, 20]);
    rig.enter(&[to(a)])?;
    rig.exit(&[from(a)])?;
    rig.exit(&[map(DELETE | FROM, a)])?;

    assert_eq!((rig.counts(a), rig.address(a)), (Some((INFINITE_COUNT, 0)), allocation));
    assert_eq!((rig.guest_ints(a), rig.device_ints(a)), (vec![1, 2], vec![10, 20]));
    Ok(())
}

#[test]
fn always_and_update_do_copy_an_association() -> Result<()> {
    let (mut rig, a, _) = associated();
    rig.enter(&[map(ALWAYS | TO, a)])?;
    rig.set_device_ints(a, [10]);
    rig.update(&[from(a)])?;
    assert_eq!(rig.guest_ints(a), [10, 2]);
    Ok(())
}

#[test]
fn repeating_an_association_adds_nothing() -> Result<()> {
    let (mut rig, a, allocation) = associated();
    rig.associate(a, allocation)?;
    rig.disassociate(a)?;
    assert_eq!(rig.table(), []);
    rig.free(allocation)
}

#[test]
fn any_other_overlap_with_an_association_is_refused() -> Result<()> {
    let (mut rig, a, allocation) = associated();
    let counted = rig.ints("counted", [1]);
    rig.enter(&[to(counted)])?;
    let before = rig.table();

    assert_refused(rig.associate(a, allocation + 8), Status::Overlap);
    assert_refused(rig.associate(a.section(0, 1), allocation), Status::Overlap);
    assert_refused(rig.associate(a.section(1, 2), allocation + 4), Status::Overlap);
    assert_refused(rig.associate(counted, allocation + 8), Status::Overlap);
    assert_eq!(rig.table(), before);
    Ok(())
}

#[test]
fn an_association_needs_plain_bytes_within_one_allocation() -> Result<()> {
    let (mut rig, a, allocation) = associated();
    let (b, counted) = (rig.ints("b", [1, 2]), rig.ints("counted", [1, 2]));
    rig.enter(&[to(counted)])?;

    for address in [0, allocation + 57, rig.address(counted), u64::MAX] {
        assert_refused(rig.associate(b, address), Status::OutOfBounds);
    }
    assert_refused(rig.associate(b.section(0, 0), allocation), Status::InvalidArgument);
    assert_refused(rig.associate(b.via(a), allocation), Status::InvalidArgument);
    let flagged = rig.call(|context, caller| context.associate(caller, &to(b), allocation));
    assert_refused(flagged, Status::InvalidArgument);
    rig.associate(b, allocation + 56)
}

#[test]
fn disassociating_leaves_the_device_memory() -> Result<()> {
    let (mut rig, a, allocation) = associated();
    rig.set_device_ints(a, [10, 20]);
    rig.disassociate(a)?;
    assert_eq!((rig.counts(a), rig.guest_ints(a)), (None, vec![1, 2]));
    rig.copy_from(allocation, a)?;
    assert_eq!(rig.guest_ints(a), [10, 20]);
    Ok(())
}

#[test]
fn only_the_start_of_an_association_can_be_disassociated() -> Result<()> {
    let (mut rig, a, _) = associated();
    let [counted, bound, absent] = ["counted", "bound", "absent"].map(|name| rig.ints(name, [1]));
    let (_, global) = load_global(&mut rig)?;
    rig.bind(bound, global)?;
    rig.enter(&[to(counted)])?;

    for other in [a.section(1, 1), counted, bound] {
        assert_refused(rig.disassociate(other), Status::InvalidArgument);
    }
    assert_refused(rig.disassociate(absent), Status::NotPresent);
    assert_eq!(rig.table().len(), 3);
    Ok(())
}

#[test]
fn a_held_association_stays() -> Result<()> {
    let (mut rig, a, _) = associated();
    rig.enter(&[map(HOLD, a)])?;
    assert_refused(rig.disassociate(a), Status::InUse);
    rig.exit(&[map(HOLD, a)])?;
    rig.disassociate(a)
}

#[test]
fn memory_cannot_be_freed_until_its_last_association_is_gone() -> Result<()> {
    let (mut rig, a, allocation) = associated();
    let b = rig.ints("b", [1]);
    rig.associate(b, allocation + 32)?;
    for var in [a, b] {
        assert_refused(rig.free(allocation), Status::InUse);
        rig.disassociate(var)?;
    }
    rig.free(allocation)
}

#[test]
fn a_bound_global_is_mapped_for_good() -> Result<()> {
    let mut rig = Rig::new();
    let (n, (_, global)) = (rig.ints("n", [7]), load_global(&mut rig)?);
    rig.bind(n, global)?;
    rig.update(&[to(n)])?;
    rig.exit(&[map(DELETE, n)])?;

    let [Row { address, dynamic, kind, .. }] = rig.table()[..] else { panic!("not one mapping") };
    assert_eq!((dynamic, kind), (INFINITE_COUNT, MappingKind::Global));
    assert_eq!(address, rig.context.symbol_info(global)?.address);
    assert_eq!((rig.device_ints(n), rig.context.used_bytes()), (vec![7], 0));
    Ok(())
}

#[test]
fn binding_needs_a_global_of_the_same_size_and_an_unmapped_range() -> Result<()> {
    let mut rig = Rig::new();
    let (pair, (_, global)) = (rig.ints("pair", [1, 2]), load_global(&mut rig)?);
    let (first, kernel) = (pair.section(0, 1), rig.word_kernel(|_, []| {}));

    let message = assert_refused(rig.bind(pair, global), Status::InvalidArgument);
    assert_mentions(&message, &["`N` has 4 bytes", "`pair`", "has 8"]);
    assert_refused(rig.bind(pair.field(0, 2), global), Status::InvalidArgument);
    assert_refused(rig.bind(first, kernel), Status::InvalidArgument);
    rig.enter(&[to(first)])?;
    assert_refused(rig.bind(first, global), Status::Overlap);
    Ok(())
}

#[test]
fn a_range_bound_twice_belongs_to_the_first_program() -> Result<()> {
    let mut rig = Rig::new();
    let n = rig.ints("n", [7]);
    let ((first, first_n), (second, second_n)) = (load_global(&mut rig)?, load_global(&mut rig)?);
    rig.bind(n, first_n)?;
    rig.bind(n, second_n)?;

    rig.unload(second)?;
    assert_eq!(rig.address(n), rig.context.symbol_info(first_n)?.address);
    rig.unload(first)?;
    assert_eq!((rig.table(), rig.log.unmapped), (vec![], 1));
    Ok(())
}

#[test]
fn unloading_takes_the_attachments_of_a_bound_pointer_along() -> Result<()> {
    let mut rig = Rig::new();
    let a = rig.ints("a", [1]);
    let p = rig.pointer_to("p", a);
    for _ in 0..2 {
        let program = rig.load(".visible .global .u64 p;")?;
        let global = rig.symbol(program, SymbolKind::Global, "p")?;
        rig.bind(p, global)?;
        rig.enter(&[to(a.via(p))])?;
        assert_eq!(rig.device_pointer(p), rig.address(a));
        rig.unload(program)?;
    }
    assert_eq!((rig.counts(p), rig.counts(a)), (None, Some((2, 0))));
    Ok(())
}
