//! Compiled modules on disk. They are native code, so no one but the user may write there.

use std::fs::{DirBuilder, File};
use std::io::{self, Seek};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

/// Past this size, the oldest files are removed.
const MAX_BYTES: u64 = 1 << 30;

pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let facts = folder.metadata()?;
        if facts.uid() != rustix::process::geteuid().as_raw() || facts.mode() & 0o022 != 0 {
            return Err(io::Error::other("other users can write to it"));
        }
        Ok(Self { folder })
    }

    pub fn get(&self, key: &str) -> Option<File> {
        File::open(self.folder.join(key)).ok()
    }

    /// A reader sees the whole file or none, even after a power cut.
    pub fn put(&self, key: &str, mut compiled: &File) -> io::Result<()> {
        self.make_room()?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        compiled.rewind()?;
        io::copy(&mut compiled, &mut file)?;
        file.as_file().sync_all()?;
        file.persist(self.folder.join(key))?;
        Ok(())
    }

    fn make_room(&self) -> io::Result<()> {
        let entries = std::fs::read_dir(&self.folder)?.flatten();
        let mut files: Vec<_> =
            entries.filter_map(|e| Some((e.metadata().ok()?, e.path()))).collect();
        files.sort_by_key(|(facts, _)| std::cmp::Reverse(facts.mtime()));
        let mut kept = 0;
        for (facts, path) in files {
            kept += facts.len();
            if kept > MAX_BYTES {
                // Another agent may have been quicker.
                let _ = std::fs::remove_file(path);
            }
        }
        Ok(())
    }
}
