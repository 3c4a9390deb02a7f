//! Simulates heat that spreads from a ring of burners over a plate. Each step is one launch, and
//! nothing is copied between the steps.
//!
//! `offhost run heat.wasm --dir .::. -- [PICTURE.png [STEPS]]`

use std::f32::consts::TAU;
use std::fs::File;
use std::io::BufWriter;

use anyhow::{Context, Result};
use offhost_guest::{Device, Grid, to, to_from};

use crate::kernels::Kernels;

mod kernels {
    offhost_guest::include_bindings!("kernels");
}

const SIDE: usize = 512;
const DEFAULT_STEPS: u32 = 20_000;
const BURNERS: u32 = 7;

/// The plate's starting temperature. It is above zero to avoid subnormal numbers, which are slow.
const COLD: f32 = 0.01;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().unwrap_or("heat.png".to_owned());
    let steps = arguments.next().map(|steps| steps.parse()).transpose();
    let steps = steps.context("the number of steps is not valid")?.unwrap_or(DEFAULT_STEPS);
    let picture = File::create(&path)
        .with_context(|| format!("cannot write {path}; grant its folder, as with `--dir .::.`"))?;

    let plate = simulate(steps)?;
    draw(&plate, picture)?;
    println!("steps {steps}");
    println!("mean {:.5}", plate.iter().copied().map(f64::from).sum::<f64>() / plate.len() as f64);
    Ok(())
}

fn simulate(steps: u32) -> Result<Vec<f32>> {
    let device = Device::open(0)?;
    let kernels = Kernels::load(&device)?;

    let burners = device.map(to("burners", (0..SIDE * SIDE).map(burner).collect::<Vec<_>>()))?;
    let mut now = device.map(to_from("even", vec![COLD; SIDE * SIDE]))?;
    let mut next = device.map(to_from("odd", vec![COLD; SIDE * SIDE]))?;
    let rows = Grid::line(SIDE as u32 - 2, 256);
    for _ in 0..steps {
        kernels.diffuse(rows, SIDE as u32, &burners, &now, &next)?;
        std::mem::swap(&mut now, &mut next);
    }
    Ok(now.unmap()?)
}

/// Returns the temperature of the burner under a cell, or 0. Each burner is hotter than the one
/// before.
fn burner(cell: usize) -> f32 {
    let [x, y] = [cell % SIDE, cell / SIDE].map(|index| index as f32 / SIDE as f32 - 0.5);
    let share = |burner| burner as f32 / BURNERS as f32;
    let covers =
        |share: &f32| (x - 0.28 * (share * TAU).sin()).hypot(y + 0.28 * (share * TAU).cos()) < 0.03;
    (1..=BURNERS).map(share).find(covers).map_or(0.0, |share| 0.4 + 0.6 * share)
}

/// Draws the temperatures as colours, from black through red and yellow to white.
fn draw(plate: &[f32], file: File) -> Result<()> {
    let colour = |heat: &f32| [0.0, 1.0, 2.0].map(|start| ((3.0 * heat - start) * 255.0) as u8);
    let mut encoder = png::Encoder::new(BufWriter::new(file), SIDE as u32, SIDE as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&plate.iter().flat_map(colour).collect::<Vec<_>>())?;
    Ok(writer.finish()?)
}
