//! Makes commits outlast a power cut, many at a time.
//!
//! SQLite appends each commit to its write-ahead log without waiting for the disk. Whoever needs more
//! then syncs that file, outside the database's lock. One sync serves all who committed before it began.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

pub struct WriteAheadLog {
    file: File,
    commits: AtomicU64,
    /// How many of the commits are on disk. It is held during a sync.
    synced: Mutex<u64>,
}

impl WriteAheadLog {
    pub fn open(database: &Path) -> io::Result<Self> {
        let file = File::open(database.with_extension("db-wal"))?;
        // The previous agent may have left commits that it never synced.
        Ok(Self { file, commits: AtomicU64::new(1), synced: Mutex::new(0) })
    }

    pub fn note_commit(&self) {
        self.commits.fetch_add(1, Ordering::SeqCst);
    }

    /// Waits until every commit so far is on disk.
    pub fn sync(&self) -> io::Result<()> {
        let needed = self.commits.load(Ordering::SeqCst);
        let mut synced = self.synced.lock();
        if *synced < needed {
            let covered = self.commits.load(Ordering::SeqCst);
            self.file.sync_data()?;
            *synced = covered;
        }
        Ok(())
    }
}
