//! Embeds the files that `offhost new` writes.

use std::fmt::Write;
use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut code = String::new();
    for (constant, folder) in [
        ("SDK", "sdk"),
        ("RUST", "templates/rust"),
        ("OPENMP", "templates/openmp"),
        ("CUDA", "templates/cuda"),
    ] {
        println!("cargo::rerun-if-changed={folder}");
        let root = Path::new(&std::env::var("CARGO_MANIFEST_DIR")?).join(folder);
        writeln!(code, "const {constant}: Files = &[")?;
        for entry in walkdir::WalkDir::new(&root).follow_links(true).sort_by_file_name() {
            let path = entry?.into_path();
            // `cargo package` leaves out hidden files, and any folder that has a `Cargo.toml`.
            let name = path.strip_prefix(&root)?.to_string_lossy().replace("dot-", ".");
            if path.is_file() {
                writeln!(
                    code,
                    "    ({:?}, include_str!({path:?})),",
                    name.trim_end_matches(".in")
                )?;
            }
        }
        writeln!(code, "];")?;
    }
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("files.rs"), code)?)
}
