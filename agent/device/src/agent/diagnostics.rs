//! What a GPU's process has to say of itself, for `--log debug`.
//!
//! That is what its driver prints until a run takes over its standard error, and what its
//! [tracer](crate::tracer) reports. Both write to one file in memory, so the lines keep their order,
//! and all are there by the time that a failure is known.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::MemfdFlags;

use crate::Family;

const MAX_BYTES_AT_ONCE: usize = 256 << 10;

pub struct Diagnostics {
    family: Family,
    file: File,
    logged_bytes: u64,
}

impl Diagnostics {
    /// Gives nothing unless the log wants them.
    pub fn if_wanted(family: Family) -> io::Result<Option<Self>> {
        if family.is_on_host() || !tracing::enabled!(tracing::Level::DEBUG) {
            return Ok(None);
        }
        let file = rustix::fs::memfd_create("offhost-diagnostics", MemfdFlags::CLOEXEC)?.into();
        Ok(Some(Self { family, file, logged_bytes: 0 }))
    }

    /// The standard error for the process.
    pub fn writer(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Logs what has been written since the last time.
    pub fn log(&mut self) {
        let mut bytes = vec![0; MAX_BYTES_AT_ONCE];
        let length = self.file.read_at(&mut bytes, self.logged_bytes).unwrap_or(0);
        self.logged_bytes += length as u64;
        for line in String::from_utf8_lossy(&bytes[..length]).lines() {
            tracing::debug!("{}: {}", self.family, line.replace(char::is_control, " "));
        }
    }
}
