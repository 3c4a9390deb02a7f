//! Solves A x = 1 by conjugate gradients with Jacobi's preconditioner.
//!
//! `offhost run cg.wasm --dir FOLDER::/data -- /data/MATRIX.mtx`, or with no file for a Poisson
//! problem. The matrix goes to the device once, and only dot products come back until the end.

mod kernels {
    offhost_guest::include_bindings!("kernels");
}
mod market;
mod matrix;

use anyhow::{Context, Result, bail, ensure};
use offhost_guest::{Device, Grid, from, to};

use crate::kernels::{Kernels, Matrix};

const TOLERANCE: f64 = 1e-8;
const POISSON_SIDE: usize = 256;

/// Must equal `THREADS` in `kernels.c`.
const THREADS: usize = 256;

struct Solution {
    x: Vec<f64>,
    iterations: usize,
    /// The norm of the iteration's residual, relative to that of the right-hand side.
    residual: f64,
}

fn main() -> Result<()> {
    let matrix = match std::env::args().nth(1) {
        Some(path) => Matrix::read(&path).context(path)?,
        None => Matrix::poisson(POISSON_SIDE)?,
    };
    let Solution { x, iterations, residual } = solve(&Device::open(0)?, &matrix)?;
    println!("iterations {iterations}");
    println!("residual {}", scientific(residual));
    println!("norm {}", scientific(x.iter().map(|x| x * x).sum::<f64>().sqrt()));
    Ok(())
}

fn solve(device: &Device, matrix: &Matrix) -> Result<Solution> {
    let kernels = Kernels::load(device)?;

    let n = matrix.rows();
    let blocks = n.div_ceil(THREADS);
    let grid = Grid::line(blocks as u32, THREADS as u32);
    let a = device.map(to("matrix", matrix))?;
    let x = device.map(from("x", vec![0.0_f64; n]))?;
    let vector = || device.allocate::<f64>(n as u64);
    let (inverse_diagonal, r, p, q) = (vector()?, vector()?, vector()?, vector()?);

    let sums = device.allocate::<f64>(2 * blocks as u64)?;
    let dot_products = |count: usize| -> Result<Vec<f64>> {
        let parts = sums.slice(0..(count * blocks) as u64).to_vec()?;
        Ok(parts.chunks(blocks).map(|parts| parts.iter().sum()).collect())
    };

    kernels.start(grid, &a, &inverse_diagonal, &x, &r, &p, &sums)?;
    let mut rho = dot_products(1)?[0];
    let most = n.saturating_mul(10).max(1000);
    for iterations in 1..=most {
        kernels.multiply(grid, &a, &p, &q, &sums)?;
        let curvature = dot_products(1)?[0];
        ensure!(curvature > 0.0, "the matrix is not positive definite");
        let alpha = rho / curvature;
        kernels.advance(grid, n as u32, alpha, &inverse_diagonal, &p, &q, &x, &r, &sums)?;

        let products = dot_products(2)?;
        let residual = (products[0] / n as f64).sqrt();
        if residual <= TOLERANCE {
            return Ok(Solution { x: x.unmap()?, iterations, residual });
        }
        kernels.turn(grid, n as u32, products[1] / rho, &inverse_diagonal, &r, &p)?;
        rho = products[1];
    }
    bail!("no convergence in {most} iterations")
}

/// Formats a number as C's `%e` does.
fn scientific(value: f64) -> String {
    let text = format!("{value:.6e}");
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => text,
    }
}
