//! Builds the guest's CUDA runtime against the user's toolkit.

use std::path::Path;

use anyhow::Result;
use offhost_cuda::SOURCES;

use super::layout::{CUDA_ARCHIVE, Libraries};
use super::runtime;
use crate::arguments::joined;
use crate::toolchain::{Toolchain, Toolkit};

const FLAGS: &str = "-std=gnu23 -Wno-deprecated-declarations -Wno-missing-field-initializers";

pub fn recipe(toolkit: &Toolkit) -> String {
    format!("{FLAGS} {:?}", toolkit.version)
}

pub fn build(
    toolchain: &Toolchain,
    libraries: &Libraries,
    toolkit: &Toolkit,
    folder: &Path,
) -> Result<()> {
    SOURCES.extract(folder)?;
    let mut clang = runtime::for_host(toolchain, libraries);
    clang.args(FLAGS.split(' ')).arg(joined("-isystem", &toolkit.headers));
    // That folder has `offhost_abi.h`.
    clang.arg(joined("-idirafter", libraries.runtime.join("guest")));
    runtime::archive(toolchain, folder, clang, &[&SOURCES], CUDA_ARCHIVE)
}
