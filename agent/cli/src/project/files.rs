//! Turns embedded folders into files, and writes them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use include_dir::{Dir, File};

/// The contents of files, by their relative paths.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;

/// Lists the files of an embedded folder, at any depth.
pub fn walk<'a>(folder: &Dir<'a>) -> Vec<&'a File<'a>> {
    folder.files().chain(folder.dirs().flat_map(walk)).collect()
}

/// Fills in a template, by replacing each placeholder with its value.
///
/// `cargo package` leaves out hidden files, and any folder that has a `Cargo.toml`. So templates
/// spell `.gitignore` as `dot-gitignore`, and `Cargo.toml` as `Cargo.toml.in`.
pub fn render(template: &Dir<'_>, values: &[(&str, &str)]) -> Files {
    let render_file = |file: &File<'_>| {
        let path = file.path().to_string_lossy().replace("dot-", ".");
        let mut text = String::from_utf8_lossy(file.contents()).into_owned();
        for (placeholder, value) in values {
            text = text.replace(placeholder, value);
        }
        (path.trim_end_matches(".in").into(), text.into())
    };
    walk(template).into_iter().map(render_file).collect()
}

pub fn write(folder: &Path, files: &Files) -> Result<()> {
    for (path, contents) in files {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, contents))
            .with_context(|| format!("cannot write {path:?}"))?;
    }
    Ok(())
}
