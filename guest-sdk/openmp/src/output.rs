//! Writes a linked guest to its file.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};
pub use offhost_abi::NULL_GUARD_BYTES;
use offhost_abi::NULL_GUARD_SECTION;

const CUSTOM_SECTION_ID: u8 = 0;

/// A file that is named `*.wasm` is a plain module. Any other can also be executed.
pub fn write(path: &Path, module: &[u8]) -> Result<()> {
    let is_plain = path.extension().is_some_and(|ending| ending == "wasm");
    let (script, mode) = if is_plain { (Vec::new(), 0o666) } else { (script()?, 0o777) };
    // As other linkers do, it makes a new file, which gets this mode. `/dev/null` is left in place.
    if path.symlink_metadata().is_ok_and(|facts| facts.is_file()) {
        let _ = fs::remove_file(path);
    }
    let file = File::options().write(true).create(true).truncate(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(&[&script, module, &null_guard_section()].concat()))
        .with_context(|| format!("cannot write {path:?}"))
}

/// Starts the file with the offhost that built it, or on another machine with the one on the `PATH`.
/// Whoever executes a file trusts it, as any script could stand here. offhost itself skips this.
fn script() -> Result<Vec<u8>> {
    let offhost = std::env::current_exe().context("cannot find offhost's own file")?;
    let quoted = shlex::bytes::try_quote(offhost.as_os_str().as_bytes())?;
    let rest = br#"
[ -x "$offhost" ] || offhost=offhost
exec "$offhost" run-trusted -- "$0" "$@"
"#;
    Ok([b"#!/bin/sh\noffhost=", &*quoted, rest].concat())
}

/// The name is short, so each length takes one byte.
fn null_guard_section() -> Vec<u8> {
    let length = NULL_GUARD_SECTION.len() as u8;
    [&[CUSTOM_SECTION_ID, length + 1, length], NULL_GUARD_SECTION.as_bytes()].concat()
}
