//! Grades a stranger's kernel, which must sum each row of a matrix. `answer.cu` is a correct
//! answer.
//!
//! The stranger supplies only device code. It cannot reach the agent's clock, or this guest's
//! memory with the expected sums. It can print anything, so trust only the exit status.

use std::hash::{BuildHasher, RandomState};

use offhost_guest::{Device, Grid, to};

const ANSWER: &str = "/in/answer.ptx";
const ROWS: u32 = 64;
const THREADS: u32 = 256;
/// Widths that are not a multiple of the block size catch the usual mistakes.
const WIDTHS: [u32; 4] = [1, 255, 1024, 10_007];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let answer = std::fs::read(ANSWER).map_err(|error| format!("{ANSWER}: {error}"))?;
    let device = Device::open(0)?;
    let kernel = device.load(&answer)?.kernel("row_sums")?;
    let mut sums = device.map(to("sums", vec![0_u32; ROWS as usize]))?;
    // Each run has different inputs, so an answer gains nothing by printing them.
    let secret = RandomState::new();

    for columns in WIDTHS {
        let cell = |index| secret.hash_one((columns, index)) as u32 % 1000;
        let cells: Vec<u32> = (0..ROWS * columns).map(cell).collect();
        kernel.launch(Grid::line(ROWS, THREADS), (to("cells", &cells), &sums, columns))?;

        let expected = cells.chunks(columns as usize).map(|row| row.iter().sum::<u32>());
        if let Some(row) = expected.zip(sums.read()?).position(|(right, sum)| right != *sum) {
            return Err(format!("row {row} is wrong with {columns} columns").into());
        }
    }
    println!("right");
    Ok(())
}
