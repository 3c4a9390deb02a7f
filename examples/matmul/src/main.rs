//! Multiplies two square matrices, tile by tile in block-shared memory. The first argument sets
//! the length of their side.

use anyhow::{Context, Result, ensure};
use offhost_guest::{Device, Grid, from, to};

use crate::kernels::Kernels;

mod kernels {
    offhost_guest::include_bindings!("kernels");
}

/// Must equal `TILE` in `kernels.c`.
const TILE: u32 = 32;
const DEFAULT_SIDE: u32 = 1000;
/// Three matrices must fit in a 32-bit guest.
const LARGEST_SIDE: u32 = 16_384;

fn main() -> Result<()> {
    let side = std::env::args().nth(1).map_or(Ok(DEFAULT_SIDE), |side| side.parse());
    let side = side.context("the side is not valid")?;
    ensure!((1..=LARGEST_SIDE).contains(&side), "the side must be from 1 to {LARGEST_SIDE}");
    let n = side as usize;
    let device = Device::open(0)?;
    let kernels = Kernels::load(&device)?;

    // The cells are small whole numbers, so their sums are exact in any order.
    let matrix = |period| (0..n * n).map(|cell| (cell % period) as f32).collect::<Vec<_>>();
    let (a, b) = (device.map(to("a", matrix(7)))?, device.map(to("b", matrix(11)))?);
    let c = device.map(from("c", vec![0.0_f32; n * n]))?;

    let tiles = side.div_ceil(TILE);
    let start = device.record()?;
    kernels.matmul(Grid::new([tiles, tiles, 1], [TILE, TILE, 1]), side, &a, &b, &c)?;
    let seconds = device.record()?.since(&start)?.as_secs_f64();

    let c = c.unmap()?;
    println!("trace {}", c.iter().step_by(n + 1).copied().map(f64::from).sum::<f64>());
    println!("sum {}", c.iter().copied().map(f64::from).sum::<f64>());
    println!("GFLOP/s {:.1}", 2e-9 * f64::from(side).powi(3) / seconds);
    Ok(())
}
