//! Integrates e^(-x²) from 0 to 1 on all granted devices at once, each with an equal share.
//!
//! `offhost run split.wasm --device cuda:0 --device cpu [-- POINTS]`

use anyhow::{Context, Result, ensure};
use offhost_guest::{Device, Grid, to_from};

use crate::kernels::Kernels;

mod kernels {
    offhost_guest::include_bindings!("kernels");
}

const DEFAULT_POINTS: u32 = 20_000_000;
const GRID: Grid = Grid::line(1024, 256);

fn main() -> Result<()> {
    let points = std::env::args().nth(1).map_or(Ok(DEFAULT_POINTS), |points| points.parse());
    let points = u64::from(points.context("the number of points is not valid")?);
    ensure!(points > 0, "there must be at least one point");
    let devices = Device::list()?;
    let boundary = |index: u32| points * u64::from(index) / devices.len() as u64;

    // A launch does not wait, so all devices are working before the first result is read.
    let mut shares = Vec::new();
    for description in &devices {
        let device = Device::open(description.index)?;
        let kernels = Kernels::load(&device)?;
        let area = device.map(to_from("area", Box::new(0.0_f64)))?;
        let (first, end) = (boundary(description.index), boundary(description.index + 1));
        kernels.integrate(GRID, first, end - first, 1.0 / points as f64, &area)?;
        // Dropping the kernels would unload their program, which waits for the launch.
        shares.push((&description.id, kernels, area));
    }

    let mut total = 0.0;
    for (id, _kernels, area) in shares {
        let area = *area.unmap()?;
        println!("{id} {area:.9}");
        total += area;
    }
    println!("area {total:.9}");
    Ok(())
}
