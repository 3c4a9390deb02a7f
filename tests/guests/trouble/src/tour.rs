//! Steps that test a driver and not the kernels, so that they pass even where no kernel runs.

use offhost_guest::{Device, Grid, include_kernels, to_from};

use crate::Outcome;

/// A driver copies a few bytes, some pages and more than all of staging in different ways.
const COPY_BYTES: [usize; 3] = [12, 300_000, 9 << 20];

/// The guest's own kernels, or those of a file.
fn image(path: &str) -> std::io::Result<Vec<u8>> {
    if path == "-" { Ok(include_kernels!("kernels").to_vec()) } else { std::fs::read(path) }
}

/// Goes through each kind of request once, and says so after each.
pub fn take(path: &str) -> Outcome {
    let device = Device::open(0)?;
    println!("opened {}", device.description().name);

    for length in COPY_BYTES {
        let buffer = device.allocate::<u8>(length as u64)?;
        let bytes: Vec<_> = (0..length).map(|index| (index % 251) as u8).collect();
        buffer.write(&bytes)?;
        assert!(buffer.to_vec()? == bytes, "{length} bytes did not come back");
    }
    println!("copied");

    let increment = device.load(&image(path)?)?.kernel("increment")?;
    println!("loaded");

    let (count, queue) = (device.map(to_from("count", vec![0_u32]))?, device.create_queue()?);
    queue.follow(&device.record()?)?;
    increment.on(&queue).launch(Grid::line(3, 64), (&count,))?;
    queue.record()?.wait()?;
    println!("launched");
    Ok(())
}

/// Launches `increment` on each number of blocks, and goes on after a refusal.
pub fn launch_each(path: &str, grids: &[&str]) -> Outcome {
    let device = Device::open(0)?;
    let increment = device.load(&image(path)?)?.kernel("increment")?;
    for blocks in grids {
        let mut count = 0_u32;
        match increment.run(Grid::line(blocks.parse()?, 1), (to_from("count", &mut count),)) {
            Ok(()) => println!("launched {blocks}"),
            Err(error) => println!("{error}"),
        }
        assert!(!device.is_present(&count)?);
    }
    Ok(())
}
