//! Has a new source of the runtime carried along, which `include_dir` does not ask for itself.

fn main() {
    println!("cargo::rerun-if-changed=runtime");
}
