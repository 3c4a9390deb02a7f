//! Launches the kernel `row_sums` from a file, as Triton compiled it, and checks its results.
//!
//! `offhost run triton.wasm --dir . -- IMAGE THREADS SHARED_BYTES`

use offhost_guest::{Device, Grid, from, to};

const ROWS: u32 = 50;
const COLUMNS: i32 = 1000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, image, threads, shared_bytes] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: triton IMAGE THREADS SHARED_BYTES".into());
    };
    let image = std::fs::read(image).map_err(|error| format!("{image}: {error}"))?;
    let kernel = Device::open(0)?.load(&image)?.kernel("row_sums")?.with_trailing_zeros()?;

    let cells: Vec<i32> = (0..ROWS as i32 * COLUMNS).collect();
    let mut sums = vec![0_i32; ROWS as usize];
    let grid = Grid::line(ROWS, threads.parse()?).with_shared_bytes(shared_bytes.parse()?);
    kernel.launch(grid, (to("cells", &cells), from("sums", &mut sums), COLUMNS))?;

    let expected: Vec<i32> = cells.chunks(COLUMNS as usize).map(|row| row.iter().sum()).collect();
    assert_eq!(sums, expected);
    println!("{ROWS} rows summed, with {} parameters", kernel.parameters()?.len());
    Ok(())
}
