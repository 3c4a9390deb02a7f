//! A service that keeps a matrix of 128 MiB on the device, and multiplies each request by it.
//!
//! A request is up to 4,096 numbers, as arguments or on stdin. The reply is the product, one number
//! to a line. Only the two vectors are copied.

use anyhow::{Context, Result, ensure};
use offhost_guest::{Device, Grid, Request, alloc};

use crate::kernels::Kernels;

mod kernels {
    offhost_guest::include_bindings!("kernels");
}

const N: usize = 4096;

fn main() -> Result<()> {
    let device = Device::open(0)?;
    let kernels = Kernels::load(&device)?;
    let matrix = device.allocate::<f64>((N * N) as u64)?;
    kernels.fill(Grid::line(N as u32, 256), N as u32, &matrix)?;

    let mut x = device.map(alloc("x", vec![0.0_f64; N]))?;
    let mut y = device.map(alloc("y", vec![0.0_f64; N]))?;
    while let Some(request) = Request::receive()? {
        match vector(&request) {
            Ok(given) => {
                x.write(0, &given)?;
                kernels.multiply(
                    Grid::covering(N),
                    N as u32,
                    &matrix,
                    given.len() as u32,
                    &x,
                    &y,
                )?;
                let lines = y.read()?.iter().map(|value| format!("{value}\n"));
                request.reply(0, lines.collect::<String>())?;
            }
            Err(mistake) => request.reply(2, format!("{mistake}\n"))?,
        }
    }
    Ok(())
}

fn vector(request: &Request) -> Result<Vec<f64>> {
    let body = String::from_utf8_lossy(&request.body);
    let words = request
        .arguments
        .iter()
        .map(String::as_str)
        .chain(body.trim_start_matches('\u{feff}').split_whitespace());
    let number = |word: &str| word.parse().with_context(|| format!("{word:.40} is not a number"));
    let x = words.take(N + 1).map(number).collect::<Result<Vec<_>>>()?;
    ensure!((1..=N).contains(&x.len()), "send from 1 to {N} numbers, as arguments or on stdin");
    Ok(x)
}
