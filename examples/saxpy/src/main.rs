//! Computes y = a·x + y on the device. The first argument sets the vectors' length.

use offhost_guest::{Device, Grid, to, to_from};

use crate::kernels::Kernels;

mod kernels {
    offhost_guest::include_bindings!("kernels");
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let n: usize = std::env::args().nth(1).map_or(Ok(10_000), |length| length.parse())?;
    let device = Device::open(0)?;
    let kernels = Kernels::load(&device)?;

    let x: Vec<f32> = (0..n).map(|i| i as f32).collect();
    let mut y = vec![1.0_f32; n];
    kernels.saxpy(Grid::covering(n), n as u32, 2.0, to("x", &x), to_from("y", &mut y))?;

    assert!(x.iter().zip(&y).all(|(x, y)| *y == 2.0 * x + 1.0));
    println!("sum {} on {}", y.into_iter().map(f64::from).sum::<f64>(), device.description().id);
    Ok(())
}
