//! Builds the kernels' `Matrix`, from a file or from Poisson's equation.

use anyhow::{Context, Result, ensure};

use crate::kernels::Matrix;
use crate::market::{self, Entries};

impl Matrix {
    pub fn rows(&self) -> usize {
        self.row_starts.len() - 1
    }

    /// Builds the five-point Laplacian on a square of `side` by `side` points.
    pub fn poisson(side: usize) -> Result<Self> {
        let mut list = Vec::new();
        for point in 0..(side * side) as u32 {
            list.push(((point, point), 4.0));
            let left = (point % side as u32 > 0).then(|| point - 1);
            for neighbour in left.into_iter().chain(point.checked_sub(side as u32)) {
                list.extend([((point, neighbour), -1.0), ((neighbour, point), -1.0)]);
            }
        }
        Self::compress(Entries { shape: [(side * side) as u32; 2], list })
    }

    /// Reads a Matrix Market file.
    pub fn read(path: &str) -> Result<Self> {
        let bytes = std::fs::read(path)
            .context("cannot read it; is its folder granted with --dir, or sent with --input?")?;
        let entries = market::parse(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'));
        Self::compress(entries.context("not a real matrix in Matrix Market form")?)
    }

    fn compress(Entries { shape: [rows, columns], mut list }: Entries) -> Result<Self> {
        ensure!(rows == columns && rows > 0, "the matrix is {rows} by {columns}, not square");
        ensure!(
            list.len() >= rows as usize,
            "the matrix has fewer entries than rows, so it is singular"
        );
        list.sort_by_key(|&(place, _)| place);
        // Entries at the same position are added together.
        list.dedup_by(|later, first| (later.0 == first.0).then(|| first.1 += later.1).is_some());
        let start = |row| list.partition_point(|&((other, _), _)| other < row) as u32;
        let row_starts: Vec<_> = (0..=rows).map(start).collect();

        let at = |row: u32, column: u32| {
            let row =
                &list[row_starts[row as usize] as usize..row_starts[row as usize + 1] as usize];
            row.binary_search_by_key(&column, |&((_, column), _)| column).map_or(0.0, |k| row[k].1)
        };
        for &((row, column), value) in &list {
            let place = (row + 1, column + 1);
            ensure!(value.is_finite(), "the entry at {place:?} is {value}");
            let is_symmetric = (value - at(column, row)).abs() <= 1e-12 * value.abs();
            ensure!(is_symmetric, "the matrix is not symmetric at {place:?}");
        }
        for row in 0..rows {
            ensure!(at(row, row) > 0.0, "the diagonal is not positive in row {}", row + 1);
        }
        Ok(Self {
            row_starts: row_starts.into(),
            columns: list.iter().map(|&((_, column), _)| column).collect(),
            values: list.iter().map(|&(_, value)| value).collect(),
        })
    }
}
