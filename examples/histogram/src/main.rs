//! Launches a CUDA C++ template that nvcc compiled. The kernel is found by its C++ name.
//!
//! `offhost run histogram.wasm --device cuda`

use offhost_guest::{Device, Grid, Result, to, to_from};

const FATBIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/histogram.fatbin"));

fn main() -> Result<()> {
    let device = Device::open(0)?;
    let histogram = device.load(FATBIN)?.kernel("stats::histogram<float, 8>")?;

    // The samples are every product of two numbers below 256.
    let samples: Vec<f32> = (0..1 << 16).map(|i| ((i >> 8) * (i & 255)) as f32).collect();
    let (count, mut totals) = (samples.len() as u32, [0_u32; 8]);
    let (samples, bins) = (to("samples", &samples), to_from("totals", &mut totals));
    histogram.launch(Grid::line(64, 256), (samples, count, 0.0_f32, 65_536.0_f32, bins))?;
    println!("{totals:?}");
    Ok(())
}
