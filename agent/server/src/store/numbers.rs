//! Run numbers that are never given out twice, although not every run's row waits for the disk.
//!
//! Numbers are reserved in blocks, and each reservation is synced. Only a power cut loses rows, so
//! only an agent that starts after a boot skips the rest of the last block.

use super::Store;
use crate::Result;
use offhost_api::RunId;

fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

impl Store {
    /// The highest number that may have been given out, and whether the machine has booted since.
    pub fn last_run_id(&self) -> Result<(RunId, bool)> {
        let stored = self.column("SELECT seq FROM sqlite_sequence WHERE name = 'runs'", ())?.pop();
        let reserved = self.column("SELECT reserved FROM boot WHERE id != ?", [boot_id()])?.pop();
        Ok((stored.max(reserved).unwrap_or(0), reserved.is_some()))
    }

    /// Reserves the numbers after `last`, up to `until`.
    pub fn reserve_run_ids(&self, last: RunId, until: RunId) -> Result<()> {
        self.durably(|change| {
            change.execute(
                "UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = 'runs'",
                [last],
            )?;
            change.execute("UPDATE boot SET id = ?, reserved = ?", (boot_id(), until)).map(drop)
        })
    }
}
