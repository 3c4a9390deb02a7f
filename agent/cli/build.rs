//! Rebuilds when a template is added or removed, which `include_dir` cannot detect by itself.

fn main() {
    println!("cargo::rerun-if-changed=templates");
}
