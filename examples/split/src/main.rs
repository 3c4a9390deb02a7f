//! Integrates e^(-x²) from 0 to 1 on all granted devices at once, each with an equal share.
//!
//! `offhost run split.wasm --device cuda:0 --device cpu [-- POINTS]`

use anyhow::{Context, Result, ensure};
use offhost_guest::{Device, Grid, include_kernels, to_from};

const DEFAULT_POINTS: u32 = 20_000_000;
const GRID: Grid = Grid::line(1024, 256);

fn main() -> Result<()> {
    let points = std::env::args().nth(1).map_or(Ok(DEFAULT_POINTS), |points| points.parse());
    let points = u64::from(points.context("the number of points is not valid")?);
    ensure!(points > 0, "there must be a point");
    let devices = Device::list()?;
    let boundary = |index: u32| points * u64::from(index) / devices.len() as u64;

    // A launch does not wait, so every device is at work before the first result is asked for.
    let mut shares = Vec::new();
    for description in &devices {
        let device = Device::open(description.index)?;
        let integrate = device.load(include_kernels!("kernels"))?.kernel("integrate")?;
        let area = device.map(to_from("area", Box::new(0.0_f64)))?;
        let (first, end) = (boundary(description.index), boundary(description.index + 1));
        integrate.launch(GRID, (first, end - first, 1.0 / points as f64, &area))?;
        // The kernel is kept, since unloading its program would wait for it.
        shares.push((&description.id, integrate, area));
    }

    let mut total = 0.0;
    for (id, _integrate, area) in shares {
        let area = *area.unmap()?;
        println!("{id} {area:.9}");
        total += area;
    }
    println!("area {total:.9}");
    Ok(())
}
