//! Folders that the agent fills for a guest to read: a revision's files, and a job's inputs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::disk::{self, BLOCK_BYTES};
use super::{Claim, Storage};
use crate::Result;
use offhost_api::{Definition, Digest, FilePath, Problem};

const MAX_FILES: usize = 10_000;
const MAX_FOLDERS: usize = 1000;
/// The disk space of a folder entry apart from its name, allowing for half-filled blocks.
const ENTRY_BYTES: u64 = 16;

/// Checks the number of files and folders, and returns a bound on what their names take on disk.
pub fn check_paths<'a>(
    field: &str,
    files: impl ExactSizeIterator<Item = &'a FilePath> + Clone,
    empty_folders: &'a BTreeSet<FilePath>,
) -> Result<u64> {
    require!(files.len() <= MAX_FILES, at field, TooLarge, "there may be {MAX_FILES} files");
    let ancestors = |path: &'a FilePath| Path::new(path.as_str()).ancestors();
    let around_files = files.clone().flat_map(|path| ancestors(path).skip(1));
    let folders: HashSet<_> =
        around_files.chain(empty_folders.iter().flat_map(ancestors)).collect();
    require!(folders.len() <= MAX_FOLDERS + 1, at field, TooLarge, "there may be {MAX_FOLDERS} folders");
    let name_bytes = |path: &FilePath| path.as_str().rsplit('/').next().map_or(0, str::len) as u64;
    let names: u64 = files.map(|path| 2 * (name_bytes(path) + ENTRY_BYTES)).sum();
    Ok(folders.len() as u64 * BLOCK_BYTES + names)
}

/// Fills one folder, which no guest can write to, and counts the files that take space of their own.
pub struct Builder<'a> {
    storage: &'a Storage,
    claim: &'a mut Claim,
    /// Where an upload was copied to, once it had as many links as the file system allows.
    copies: HashMap<Digest, PathBuf>,
}

impl<'a> Builder<'a> {
    pub fn new(storage: &'a Storage, claim: &'a mut Claim) -> Self {
        Self { storage, claim, copies: HashMap::new() }
    }

    pub fn write(&mut self, folder: &Path, path: &str, bytes: &[u8]) -> Result<()> {
        self.claim_file(bytes.len() as u64)?;
        fs::write(place(folder, path)?, bytes).map_err(|error| explain(error, path))
    }

    pub fn link(&mut self, folder: &Path, path: &str, digest: &Digest) -> Result<()> {
        let place = place(folder, path)?;
        let source =
            self.copies.get(digest).cloned().unwrap_or_else(|| self.storage.layout.blob(digest));
        match fs::hard_link(&source, &place) {
            Err(error) if error.kind() == ErrorKind::TooManyLinks => {
                self.claim_file(source.metadata()?.len())?;
                fs::copy(source, &place)?;
                // Sync it now. Once it has several links, it would be mistaken for an upload and
                // skipped.
                disk::sync_one(&place)?;
                self.copies.insert(digest.clone(), place);
                Ok(())
            }
            linked => linked.map_err(|error| explain(error, path)),
        }
    }

    fn claim_file(&mut self, length: u64) -> Result<()> {
        self.storage.extend_claim(self.claim, length.max(1).next_multiple_of(BLOCK_BYTES))
    }
}

pub fn make_folders(folder: &Path, paths: &BTreeSet<FilePath>) -> Result<()> {
    paths.iter().map(FilePath::as_str).try_for_each(|path| {
        fs::create_dir_all(folder.join(path)).map_err(|error| explain(error, path))
    })
}

/// Makes the folders that lead to a file.
fn place(folder: &Path, path: &str) -> Result<PathBuf> {
    let place = folder.join(path);
    fs::create_dir_all(place.parent().unwrap_or(folder)).map_err(|error| explain(error, path))?;
    Ok(place)
}

fn explain(error: io::Error, path: &str) -> Problem {
    match error.kind() {
        ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
            problem!(Invalid, "a folder of `{path}` is a file too")
        }
        _ => error.into(),
    }
}

impl Storage {
    /// The folder that holds a revision's files. It is made if it is missing.
    pub fn tree(&self, definition: &Definition, claim: &mut Claim) -> Result<PathBuf> {
        let tree = self.layout.trees().join(definition.tree().as_str());
        if !tree.exists() {
            let partial = tempfile::tempdir_in(self.layout.scratch())?;
            let mut builder = Builder::new(self, claim);
            for (path, digest) in &definition.files {
                builder.link(partial.path(), path.as_str(), digest)?;
            }
            make_folders(partial.path(), &definition.empty_folders)?;
            disk::sync(partial.path())?;
            // Another thread may have been quicker.
            fs::rename(partial.path(), &tree)
                .or_else(|error| tree.exists().then_some(()).ok_or(error))?;
        }
        Ok(tree)
    }
}
