//! A context's records count against its run's memory.

use offhost_abi::{Status, SymbolKind};
use offhost_core::{Budget, Observation, Result, Scrutiny};

use crate::rig::*;

const LIMIT: u64 = 256 << 10;

fn limited(observation: Observation) -> (Rig, Budget) {
    let budget = Budget::new(LIMIT, "--memory");
    (Rig::with_budget(&budget, observation), budget)
}

/// Repeats a step until the budget refuses it, which must leave the table as it was.
#[track_caller]
fn assert_bounded(words: &str, mut step: impl FnMut(&mut Rig, u64) -> Result<()>) {
    let (mut rig, budget) = limited(Observation::default());
    rig.memory.resize(1 << 20, 0);
    let refused = (1..20_000).find(|&count| step(&mut rig, count).is_err()).expect(words);
    let table = rig.table();
    let message = assert_refused(step(&mut rig, refused), Status::OutOfMemory);
    assert_mentions(&message, &[words, "256.0 KiB; --memory sets it"]);
    assert_eq!(rig.table(), table);
    drop(rig);
    assert_eq!(budget.used(), 0);
}

#[test]
fn each_kind_of_record_meets_the_limit() {
    assert_bounded("records", |rig, count| rig.enter(&[alloc(Var::at(count, 1))]));
    assert_bounded("records", |rig, _| rig.context.allocate(1).map(drop));
    assert_bounded("handles", |rig, _| rig.context.create_event().map(drop));
    assert_bounded("images", |rig, _| rig.load(&" ".repeat(10_000)).map(drop));

    let mut block = None;
    assert_bounded("mappings", |rig, count| {
        let block = *block.get_or_insert_with(|| rig.context.allocate(1).unwrap());
        rig.associate(Var::at(count, 1), block)
    });
    assert_bounded("attached pointers", |rig, count| {
        if count == 1 {
            rig.enter(&[alloc(Var::at(8, 1 << 19))])?;
        }
        rig.enter(&[alloc(Var::at(8, 1).via(Var::at(8 * count, 8)))])
    });
    assert_bounded("names", |rig, count| {
        let item = [alloc(rig.ints(&count.to_string(), [0]))];
        rig.enter(&item).and_then(|()| rig.exit(&item))
    });
    assert_bounded("map lists", |rig, count| {
        rig.update(&vec![to(Var::at(8, 1)); 1000 * count as usize])
    });

    let globals: String = (1..1000).map(|n| format!(".visible .global .u32 g{n};")).collect();
    let mut program = None;
    assert_bounded("records", |rig, count| {
        let program = *program.get_or_insert_with(|| rig.load(&globals).unwrap());
        rig.symbol(program, SymbolKind::Global, &format!("g{count}")).map(drop)
    });
}

#[test]
fn what_is_given_up_makes_room_again() -> Result<()> {
    let (mut rig, budget) = limited(Observation::default());
    let a = rig.ints("a", [1]);
    for _ in 0..500 {
        let program = rig.load(&" ".repeat(1000))?;
        rig.unload(program)?;
        rig.enter(&[to(a)]).and_then(|()| rig.exit(&[alloc(a)]))?;
    }
    assert!(budget.peak() < LIMIT / 2);
    Ok(())
}

#[test]
fn blocks_that_wait_for_the_device_do_not_exhaust_it() -> Result<()> {
    let (mut rig, budget) = limited(Observation::default());
    let a = rig.ints("a", [1]);
    for _ in 0..5000 {
        rig.enter(&[to(a)]).and_then(|()| rig.exit(&[alloc(a)]))?;
    }
    assert!(budget.peak() <= LIMIT);
    Ok(())
}

#[test]
fn a_table_counts_for_as_long_as_it_can_be_seen() -> Result<()> {
    let (mut rig, budget) = limited(Observation::default());
    rig.memory.resize(2000, 0);
    (1..=1000).try_for_each(|begin| rig.enter(&[alloc(Var::at(begin, 1))]))?;
    let window = rig.context.window();
    drop(rig);
    assert!(budget.used() >= 1000 * 64);
    drop(window);
    assert_eq!(budget.used(), 0);
    Ok(())
}

#[test]
fn hashes_give_way_to_the_run() -> Result<()> {
    let (mut rig, budget) =
        limited(Observation { scrutiny: Scrutiny::Contents, ..Observation::default() });
    for _ in 0..100 {
        let array = rig.ints("array", 0..2048);
        rig.enter(&[to(array)])?;
    }
    assert!(budget.has_left_out_notes() && budget.room() > LIMIT / 4);
    Ok(())
}
