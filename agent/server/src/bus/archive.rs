//! Parts of a run's folder, as the body of a letter in tar's format.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};

use tar::{Archive, Builder, EntryType, Header};
use walkdir::WalkDir;

use crate::storage::disk;

/// Writes the files and folders at or under each of `parts` that `is_wanted`, and no links.
pub fn pack(
    folder: &Path,
    parts: &[&str],
    is_wanted: impl Fn(&Path) -> bool,
    writer: impl Write,
) -> io::Result<()> {
    // Deeper than any file that can be fetched.
    const MAX_DEPTH: usize = 33;
    let mut archive = Builder::new(writer);
    let roots = parts.iter().map(|part| folder.join(part)).filter(|root| root.exists());
    for entry in roots.flat_map(|root| WalkDir::new(root).max_depth(MAX_DEPTH)).flatten() {
        let (Ok(path), mut header) = (entry.path().strip_prefix(folder), Header::new_gnu()) else {
            continue;
        };
        header.set_size(0);
        if entry.file_type().is_dir() {
            header.set_entry_type(EntryType::Directory);
            archive.append_data(&mut header, path, io::empty())?;
        } else if entry.file_type().is_file() && is_wanted(path) {
            header.set_size(entry.metadata()?.len());
            archive.append_data(&mut header, path, File::open(entry.path())?)?;
        }
    }
    archive.finish()
}

/// Replaces `parts` with what an archive holds. It makes nothing elsewhere, and no links.
pub fn unpack(folder: &Path, parts: &[&str], reader: impl Read) -> io::Result<()> {
    parts.iter().for_each(|part| disk::remove(&folder.join(part)));
    for entry in Archive::new(reader).entries()? {
        let mut entry = entry?;
        let place = place_of(folder, parts, &entry.path()?)?;
        if entry.header().entry_type().is_dir() {
            fs::create_dir_all(place)?;
        } else {
            io::copy(&mut entry, &mut File::create(place)?)?;
        }
    }
    Ok(())
}

/// Where a path from a message leads, if it is within one of `parts`.
pub fn place_of(folder: &Path, parts: &[&str], path: &Path) -> io::Result<PathBuf> {
    let is_plain = path.components().all(|step| matches!(step, Component::Normal(_)));
    match is_plain && parts.iter().any(|part| path.starts_with(part)) {
        true => Ok(folder.join(path)),
        false => Err(io::Error::other(format!("{path:?} is no part of a run"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_and_empty_folders_arrive_and_links_and_other_parts_do_not() {
        let [from, to] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let long = format!("out/{0}/{0}", "é".repeat(120));
        for path in ["out/empty", &long] {
            fs::create_dir_all(from.path().join(path)).unwrap();
        }
        for path in [&format!("{long}/a\nb"), "out/unwanted", "secret"] {
            fs::write(from.path().join(path), path).unwrap();
        }
        std::os::unix::fs::symlink("../secret", from.path().join("out/link")).unwrap();
        let mut bytes = Vec::new();
        pack(from.path(), &["out", "absent"], |path| !path.ends_with("unwanted"), &mut bytes)
            .unwrap();

        unpack(to.path(), &["out"], &bytes[..]).unwrap();
        assert!(to.path().join("out/empty").is_dir() && disk::usage(to.path()).files == 1);
        let file = format!("{long}/a\nb");
        assert_eq!(fs::read_to_string(to.path().join(&file)).unwrap(), file);
        assert!(unpack(to.path(), &["in"], &bytes[..]).is_err());
        assert!(place_of(to.path(), &["out"], Path::new("out/../../x")).is_err());
    }
}
