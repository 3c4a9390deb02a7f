//! The matrix, from a file or from Poisson's equation.

use anyhow::{Context, Result, anyhow, ensure};
use nalgebra_sparse::io::{MatrixMarketErrorKind, load_coo_from_matrix_market_str};
use nalgebra_sparse::{CooMatrix, CsrMatrix};
use offhost_guest::{Array, Mappable};

/// A symmetric matrix with a positive diagonal, in compressed rows. `kernels.c` has its twin.
#[derive(Mappable)]
#[repr(C)]
pub struct Matrix {
    row_starts: Array<u32>,
    columns: Array<u32>,
    values: Array<f64>,
}

impl Matrix {
    pub fn rows(&self) -> usize {
        self.row_starts.len() - 1
    }

    /// The five-point Laplacian on a square of `side` by `side` points.
    pub fn poisson(side: usize) -> Result<Self> {
        let mut entries = CooMatrix::new(side * side, side * side);
        for point in 0..side * side {
            entries.push(point, point, 4.0);
            let left = (point % side > 0).then(|| point - 1);
            for neighbour in left.into_iter().chain(point.checked_sub(side)) {
                entries.push(point, neighbour, -1.0);
                entries.push(neighbour, point, -1.0);
            }
        }
        Self::compress(&entries)
    }

    /// Reads a Matrix Market file.
    pub fn read(path: &str) -> Result<Self> {
        let bytes = std::fs::read(path)
            .context("cannot read it; is its folder granted with --dir, or sent with --input?")?;
        let text = &tidy_preamble(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'));
        let entries = match load_coo_from_matrix_market_str::<f64>(text) {
            Err(error) if error.kind() == MatrixMarketErrorKind::TypeMismatch => {
                load_coo_from_matrix_market_str::<i64>(text).map(|integers| {
                    let mut reals = CooMatrix::new(integers.nrows(), integers.ncols());
                    integers
                        .triplet_iter()
                        .for_each(|(i, j, &value)| reals.push(i, j, value as f64));
                    reals
                })
            }
            read => read,
        };
        Self::compress(&entries.map_err(|error| {
            anyhow!("not a real matrix in Matrix Market form: {}", error.message())
        })?)
    }

    fn compress(entries: &CooMatrix<f64>) -> Result<Self> {
        let (rows, columns) = (entries.nrows(), entries.ncols());
        ensure!(rows == columns && rows > 0, "the matrix is {rows} by {columns}, not square");
        ensure!(entries.nnz() >= rows, "the matrix has fewer entries than rows, so it is singular");
        let matrix = CsrMatrix::from(entries);
        let at = |row, column| matrix.index_entry(row, column).into_value();
        for (row, column, &value) in matrix.triplet_iter() {
            let place = (row + 1, column + 1);
            ensure!(value.is_finite(), "the entry at {place:?} is {value}");
            let is_symmetric = (value - at(column, row)).abs() <= 1e-12 * value.abs();
            ensure!(is_symmetric, "the matrix is not symmetric at {place:?}");
        }
        for row in 0..rows {
            ensure!(at(row, row) > 0.0, "the diagonal is not positive in row {}", row + 1);
        }
        let narrow = |indices: &[usize]| indices.iter().map(|&index| index as u32).collect();
        let (row_starts, columns, values) = matrix.disassemble();
        Ok(Self {
            row_starts: narrow(&row_starts),
            columns: narrow(&columns),
            values: values.into(),
        })
    }
}

/// The parser wants single spaces in the banner, and no blank line between that and the sizes.
fn tidy_preamble(text: &str) -> String {
    let mut lines = text.trim_start().lines().map(str::trim).peekable();
    let mut tidy = lines.next().unwrap_or("").split_whitespace().collect::<Vec<_>>().join(" ");
    while lines.next_if(|line| line.is_empty() || line.starts_with('%')).is_some() {
        tidy.push_str("\n%");
    }
    tidy.extend(lines.flat_map(|line| ["\n", line]));
    tidy
}
