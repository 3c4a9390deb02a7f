//! The CUDA runtime API as a library inside a guest, over `offhost_v1`.
//!
//! It is written against NVIDIA's headers, which come from the user's toolkit. So this crate only
//! carries its sources, and the compiler driver builds them.

use include_dir::{Dir, include_dir};

/// The library's C files, and in `include` what a program's own files need.
pub static SOURCES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/runtime");
