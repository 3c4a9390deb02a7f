//! The kernel header and its parts, which this crate carries.

use std::fs;
use std::path::Path;

use crate::{Error, about};

macro_rules! with_contents {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!($name))),*] };
}

const HEADERS: &[(&str, &str)] = with_contents![
    "offhost_kernel.h",
    "offhost_kernel/amd.h",
    "offhost_kernel/atomics.h",
    "offhost_kernel/cpu.h",
    "offhost_kernel/gpu.h",
    "offhost_kernel/maths.h",
    "offhost_kernel/maths_basic.h",
    "offhost_kernel/maths_exponential.h",
    "offhost_kernel/maths_reduction.h",
    "offhost_kernel/maths_trigonometric.h",
    "offhost_kernel/nvidia.h",
    "offhost_kernel/parameters.h",
];

pub fn write(folder: &Path) -> Result<(), Error> {
    let parts = folder.join("offhost_kernel");
    fs::create_dir(&parts).map_err(about(&parts))?;
    HEADERS.iter().try_for_each(|(name, contents)| {
        let path = folder.join(name);
        fs::write(&path, contents).map_err(about(&path))
    })
}
