//! Disk space that is kept back, since even removing a run must first write to the database.

use std::fs::File;
use std::path::{Path, PathBuf};

use rustix::fs::FallocateFlags;

use crate::storage::disk;

const BYTES: u64 = 2 << 20;

pub struct Reserve(PathBuf);

impl Reserve {
    pub fn beside(database: &Path) -> Self {
        Self(database.with_file_name("reserve"))
    }

    /// Reserves the space, unless the disk is nearly full.
    pub fn restore(&self) {
        if !self.0.exists() && !self.0.parent().is_some_and(disk::is_nearly_full) {
            let allocate =
                |file| Ok(rustix::fs::fallocate(file, FallocateFlags::empty(), 0, BYTES)?);
            let _ = File::create(&self.0).and_then(allocate).inspect_err(|_| self.release());
        }
    }

    pub fn release(&self) {
        disk::remove(&self.0);
    }
}
