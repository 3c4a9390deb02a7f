//! Runs the probes of `native.c`.

use offhost_guest::{Device, Grid, Result, include_kernels, to, to_from};

const IMAGES: &[u8] = include_kernels!("native");

pub fn launch(name: &str, text: &str) -> Result<()> {
    let kernel = Device::open(0)?.load(IMAGES)?.kernel(name)?;
    let (text, mut result) = (to("text", [text.as_bytes(), &[0]].concat()), 0_i64);
    let place = to_from("result", &mut result);
    match name {
        "plain" => {
            kernel.launch(Grid::line(9, 9), (text, place, 1_i64, 1_u8, 1_u32, 1_i64, 2_i64, 3_i64))
        }
        _ => kernel.launch(Grid::SINGLE, (text, place)),
    }?;
    println!("{result}");
    Ok(())
}

/// Has the image's constructor run the probe.
pub fn construct(name: &str, text: &str) -> Result<()> {
    const MARKER: &[u8] = b"no orders yet";
    let mut images = IMAGES.to_vec();
    for at in (0..images.len()).filter(|&at| IMAGES[at..].starts_with(MARKER)) {
        for (half, words) in images[at..].chunks_mut(256).zip([name, text]) {
            half.fill(0);
            half[..words.len()].copy_from_slice(words.as_bytes());
        }
    }
    println!("{}", Device::open(0)?.load(&images)?.global::<i64>("outcome")?.to_vec()?[0]);
    Ok(())
}

/// Copies to and from a global, which takes the process's own help, until that dies.
pub fn die_in_copy() -> Result<()> {
    let program = Device::open(0)?.load(IMAGES)?;
    let ballast = program.global::<u8>("ballast")?;
    let mut bytes = ballast.to_vec()?;
    program.kernel("die_soon")?.run(Grid::SINGLE, (0_u64, 0_u64))?;
    loop {
        ballast.write(&bytes)?;
        ballast.read(&mut bytes)?;
    }
}
