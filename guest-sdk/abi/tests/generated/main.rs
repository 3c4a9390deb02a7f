//! Checks that the C header and the reference page match the interface's declaration.
//!
//! With `OFFHOST_REGENERATE=1` these tests rewrite the files instead of comparing them.

mod header;
mod reference;

use std::path::Path;

fn check(path: &str, generated: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path);
    if std::env::var_os("OFFHOST_REGENERATE").is_some() {
        std::fs::write(&file, generated).unwrap();
    }
    let kept = std::fs::read_to_string(&file).unwrap();
    assert!(kept == generated, "{path} is out of date; run `make regenerate`");
}

#[test]
fn the_c_header_is_current() {
    check("guest-sdk/c/offhost_abi.h", &header::generate());
}

#[test]
fn the_reference_is_current() {
    check("docs/interface.md", &reference::generate());
}

/// Restores a type's spelling, by removing the spaces that `stringify!` adds.
fn compact(ty: &str) -> String {
    ty.replace(' ', "").replace(';', "; ")
}
