//! Writes a linked guest to its file.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

/// The guest's lowest addresses, which the link leaves unused below its stack.
pub const NULL_GUARD_BYTES: u64 = 64 << 10;

pub fn write(path: &Path, module: &[u8]) -> Result<()> {
    fs::write(path, module).with_context(|| format!("cannot write {path:?}"))
}
