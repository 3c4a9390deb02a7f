//! The CUDA runtime API, as a library inside a guest that is built on `offhost_v1`.
//!
//! It is written against NVIDIA's headers, which come from the user's toolkit. So this crate only
//! embeds the sources, and the compiler driver builds them.

use include_dir::{Dir, include_dir};

/// The library's C files. Its folder `include` has the headers that programs need.
pub static SOURCES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/runtime");
