//! Parses real matrices in the Matrix Market format.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

const BANNER: &str = "%%MatrixMarket matrix coordinate real symmetric";

/// A matrix's size, and each value with its row and column, counted from 0.
pub struct Entries {
    pub shape: [u32; 2],
    pub list: Vec<((u32, u32), f64)>,
}

/// A line's number, and its words that have not been read yet.
struct Line<'a>(usize, std::str::SplitAsciiWhitespace<'a>);

impl Line<'_> {
    fn number<T: FromStr>(&mut self) -> Result<T> {
        let word = self.1.next().with_context(|| format!("line {} is too short", self.0))?;
        word.parse().ok().with_context(|| format!("line {} has {word:?} for a number", self.0))
    }

    fn index(&mut self, size: u32) -> Result<u32> {
        let index = self.number::<u32>()?.checked_sub(1).filter(|&index| index < size);
        index.with_context(|| format!("line {} names a place outside the matrix", self.0))
    }
}

pub fn parse(text: &str) -> Result<Entries> {
    let banner = text.trim_start().lines().next().unwrap_or("").to_lowercase();
    let (is_sparse, is_symmetric) = match banner.split_whitespace().collect::<Vec<_>>()[..] {
        [
            "%%matrixmarket",
            "matrix",
            layout @ ("coordinate" | "array"),
            "real" | "double" | "integer",
            symmetry @ ("general" | "symmetric"),
        ] => (layout == "coordinate", symmetry == "symmetric"),
        _ => bail!("its first line is {banner:.80?}, and not like {BANNER:?}"),
    };
    let mut lines = (1..)
        .zip(text.lines().map(str::trim_ascii))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('%'))
        .map(|(number, line)| Line(number, line.split_ascii_whitespace()));

    let mut sizes = lines.next().context("it has no sizes")?;
    let shape @ [rows, columns] = [sizes.number()?, sizes.number()?];
    let first_row = |column| if is_symmetric { column } else { 0 };
    let mut dense = (0..columns).flat_map(|j| (first_row(j)..rows).map(move |i| (i, j)));
    let (mut list, mut count) = (Vec::new(), 0_u64);
    for mut line in lines {
        let (row, column) = match is_sparse {
            true => (line.index(rows)?, line.index(columns)?),
            false => dense.next().with_context(|| format!("line {} is one too many", line.0))?,
        };
        let value = line.number()?;
        ensure!(line.1.next().is_none(), "line {} is too long", line.0);
        list.push(((row, column), value));
        list.extend((is_symmetric && row != column).then_some(((column, row), value)));
        count += 1;
    }
    match is_sparse {
        true => {
            let stated: u64 = sizes.number()?;
            ensure!(count == stated, "it promises {stated} entries, but has {count}");
        }
        false => ensure!(rows == 0 || dense.next().is_none(), "it ends after {count} values"),
    }
    Ok(Entries { shape, list })
}
