//! y = a·x + y, on the device.

use offhost_guest::{Device, Grid, Result, include_kernels, to, to_from};

const N: usize = 1 << 20;

fn main() -> Result<()> {
    let device = Device::open(0)?;
    let saxpy = device.load(include_kernels!("kernels"))?.kernel("saxpy")?;

    let x: Vec<f32> = (0..N).map(|i| i as f32).collect();
    let mut y = vec![1.0_f32; N];
    saxpy.launch(Grid::covering(N), (N as u32, 2.0_f32, to("x", &x), to_from("y", &mut y)))?;

    assert!(x.iter().zip(&y).all(|(x, y)| *y == 2.0 * x + 1.0));
    println!("y[{}] = {} on {}", N - 1, y[N - 1], device.description().id);
    Ok(())
}
