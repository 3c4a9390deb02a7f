//! Buffers and copies.

use offhost_guest::{Device, Grid, Result, Status, to};

use crate::{Rig, add, counting};

/// Around the sizes at which copies change their route, and beyond all of staging.
pub fn copies_of_every_size(rig: &Rig) -> Result<()> {
    for length in [1, 63, 1 << 16, (1 << 16) + 1, 1 << 19, (1 << 19) + 1, (5 << 20) + 7] {
        let buffer = rig.buffer(&vec![7; length])?;
        add(&rig.add, &buffer, 1)?;
        buffer.write(&counting(length))?;
        add(&rig.add, &buffer, 1)?;
        assert!(buffer.to_vec()? == counting(length + 1)[1..], "{length} elements");
    }
    Ok(())
}

/// Staging goes round several times while no one waits for either queue.
pub fn small_copies_behind_busy_queues(rig: &Rig) -> Result<()> {
    const PART: u64 = 10_000;
    let (expected, other) = (counting(600 * PART as usize), rig.device.create_queue()?);
    let buffer = rig.device.allocate::<u32>(expected.len() as u64)?;
    let lanes =
        [(buffer.on(&other)?, rig.add.on(&other)), (buffer.on(&rig.device)?, rig.add.clone())];
    for (index, elements) in (0..).zip(expected.chunks(PART as usize)) {
        let (buffer, kernel) = &lanes[index as usize % 2];
        let part = buffer.slice(index * PART..(index + 1) * PART);
        part.write(elements)?;
        add(kernel, &part, 0)?;
    }
    other.wait()?;
    assert!(buffer.to_vec()? == expected);
    Ok(())
}

pub fn fills_and_copies_on_the_device(rig: &Rig) -> Result<()> {
    let buffer = rig.buffer(&counting(6))?;
    buffer.slice(0..1).fill(0xAB)?;
    buffer.slice(4..6).copy_from(&buffer.slice(0..2))?;
    assert_eq!(buffer.to_vec()?, [0xABAB_ABAB, 1, 2, 3, 0xABAB_ABAB, 1]);
    Ok(())
}

pub fn freed_memory_outlives_posted_work(rig: &Rig) -> Result<()> {
    let other = rig.device.create_queue()?;
    for _ in 0..100 {
        rig.add
            .on(&other)
            .launch(Grid::covering(1000), (to("gone", counting(1000)), 1000_u64, 5_u32))?;
        let fresh = rig.buffer(&[3; 1000])?;
        rig.device.wait()?;
        other.wait()?;
        assert_eq!(fresh.to_vec()?, [3; 1000]);
    }
    Ok(())
}

/// With the run's last device, which may be the first again.
pub fn copies_between_devices(rig: &Rig) -> Result<()> {
    let last = Device::list()?.pop().unwrap().index;
    let peer = if last == 0 { rig.device.clone() } else { Device::open(last)? };
    let source = rig.buffer(&counting(3 << 20))?;
    add(&rig.add, &source, 1)?;
    let copy = peer.allocate::<u32>(source.len())?;
    copy.copy_from(&source)?;
    assert!(copy.to_vec()? == counting((3 << 20) + 1)[1..]);
    let foreign = add(&rig.add, &copy, 1).err().and_then(|error| error.status());
    assert_eq!(foreign, (last != 0).then_some(Status::InvalidArgument));
    Ok(())
}
