//! Embeds the C headers, so that an installed offhost and a guest's build script can write them
//! out.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

/// `offhost_abi.h`, which declares every call, record and constant of the interface.
pub const ABI_HEADER: &str = include_str!("../offhost_abi.h");

/// This crate's `src` folder, which `offhost new` copies into projects.
pub static SOURCES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src");

static KERNEL_HEADER_PARTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/offhost_kernel");

/// Lists every header, with the path that `#include` knows it by.
pub fn headers() -> impl Iterator<Item = (PathBuf, &'static [u8])> {
    let top_level = [
        ("offhost.h", include_str!("../offhost.h")),
        ("offhost_abi.h", ABI_HEADER),
        ("offhost_kernel.h", include_str!("../offhost_kernel.h")),
    ];
    let parts = KERNEL_HEADER_PARTS.files();
    let parts = parts.map(|file| (Path::new("offhost_kernel").join(file.path()), file.contents()));
    top_level.into_iter().map(|(name, text)| (name.into(), text.as_bytes())).chain(parts)
}
