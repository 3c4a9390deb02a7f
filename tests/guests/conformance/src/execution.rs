//! Grids, queues, events and programs.

use std::time::Duration;

use offhost_guest::{Argument, Grid, Result, include_kernels, to_from};

use crate::{Rig, add, counting};

pub fn every_thread_of_a_grid_runs_once(rig: &Rig) -> Result<()> {
    let kernel = rig.program.kernel("number_threads")?;
    for (blocks, threads) in
        [([1, 1, 1], [1024, 1, 1]), ([7, 5, 3], [4, 3, 2]), ([1, 1, 1001], [1, 1, 1])]
    {
        let count = blocks.iter().chain(&threads).product::<u32>() as usize;
        let mut cells = vec![0_u32; count];
        kernel.launch(Grid::new(blocks, threads), (to_from("cells", &mut cells),))?;
        assert_eq!(cells, counting(count + 1)[1..]);
    }
    Ok(())
}

pub fn blocks_share_memory(rig: &Rig) -> Result<()> {
    let tiles = rig.buffer(&counting(40 * 256))?;
    rig.program.kernel("transpose_tiles")?.launch(Grid::new([40, 1, 1], [16, 16, 1]), (&tiles,))?;
    let transposed = |i: u32| i / 256 * 256 + i % 16 * 16 + i % 256 / 16;
    assert!(tiles.to_vec()?.into_iter().eq((0..40 * 256).map(transposed)));

    // More than the 48 KiB that CUDA gives without being asked.
    const PART: u32 = 15 << 10;
    let parts = rig.buffer(&counting(8 * PART as usize))?;
    let grid = Grid::line(8, 128).with_shared_bytes(4 * PART);
    rig.program.kernel("reverse_parts")?.launch(grid, (&parts, PART))?;
    let reversed = |i: u32| i / PART * PART + (PART - 1 - i % PART);
    assert!(parts.to_vec()?.into_iter().eq((0..8 * PART).map(reversed)));
    Ok(())
}

pub fn more_launches_than_the_ring_holds(rig: &Rig) -> Result<()> {
    let buffer = rig.buffer(&[0; 600])?;
    for mut amount in 0..20_000_u32 {
        let arguments: &mut [&mut dyn Argument] = &mut [&mut &buffer, &mut 600_u64, &mut amount];
        rig.add.launch(Grid::covering(600), arguments)?;
    }
    assert_eq!(buffer.to_vec()?, [20_000 * 19_999 / 2; 600]);
    Ok(())
}

pub fn events_order_queues(rig: &Rig) -> Result<()> {
    let (first, second) = (rig.device.create_queue()?, rig.device.create_queue()?);
    let (source, copy) = (rig.buffer(&vec![1; 1 << 20])?, rig.buffer(&vec![0; 1 << 20])?);
    rig.device.wait()?;

    let start = first.record()?;
    (0..20).try_for_each(|_| add(&rig.add.on(&first), &source, 1))?;
    let added = first.record()?;
    second.follow(&added)?;
    copy.on(&second)?.copy_from(&source)?;
    let copied = second.record()?;
    while !copied.is_reached()? {}

    assert!(copy.to_vec()?.iter().all(|&element| element == 21));
    assert!(added.is_reached()? && added.since(&start)? > Duration::ZERO);
    assert_eq!(start.since(&added)?, Duration::ZERO);
    Ok(())
}

/// More than can be loaded at once, each with fresh globals, and unloaded with work still posted.
pub fn programs_come_and_go(rig: &Rig) -> Result<()> {
    for _ in 0..300 {
        let program = rig.device.load(include_kernels!("kernels"))?;
        assert_eq!(program.global::<u32>("settings")?.to_vec()?, [1, 2, 3, 4]);
        program.kernel("reverse_settings")?.launch(Grid::SINGLE, ())?;
    }
    rig.device.wait()
}
