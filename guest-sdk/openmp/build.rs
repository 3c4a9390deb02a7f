//! Rebuilds the crate when a file is added to `runtime`, which `include_dir` does not detect
//! itself.

fn main() {
    println!("cargo::rerun-if-changed=runtime");
}
