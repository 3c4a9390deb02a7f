//! Computes y = a·x + y on the device. The first argument sets the vectors' length.

use offhost_guest::{Device, Grid, to, to_from};

// `build.rs` compiles `kernels.c`, and generates a method for each of its kernels.
mod kernels {
    offhost_guest::include_bindings!("kernels");
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let n: usize = std::env::args().nth(1).map_or(Ok(10_000), |length| length.parse())?;
    let device = Device::open(0)?;
    let x: Vec<f32> = (0..n).map(|i| i as f32).collect();
    let mut y = vec![1.0; n];
    saxpy(&device, 2.0, &x, &mut y)?;
    println!("sum {} on {}", y.into_iter().map(f64::from).sum::<f64>(), device.description().id);
    Ok(())
}

fn saxpy(device: &Device, a: f32, x: &[f32], y: &mut [f32]) -> offhost_guest::Result<()> {
    assert_eq!(x.len(), y.len());
    let kernels = kernels::Kernels::load(device)?;
    kernels.saxpy(Grid::covering(x.len()), x.len() as u32, a, to("x", x), to_from("y", y))
}

#[test]
fn saxpy_scales_and_adds() -> offhost_guest::Result<()> {
    let mut y = [10.0, 20.0];
    saxpy(&Device::open(0)?, 3.0, &[1.0, 2.0], &mut y)?;
    assert_eq!(y, [13.0, 26.0]);
    Ok(())
}
