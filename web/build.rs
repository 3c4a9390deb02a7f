//! Has Cargo rebuild this crate when one of the embedded files changes.

fn main() {
    println!("cargo::rerun-if-changed=src");
}
