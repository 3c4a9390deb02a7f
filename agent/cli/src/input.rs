//! Reads the guests and images that a command is given.

use std::io::Read;
use std::path::Path;

use anyhow::Context;

/// Reads a guest or an image, and stops at once where the file is too large or has no end.
pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let limit = offhost_sandbox::MAX_MODULE_BYTES;
    let read = || {
        let file = std::fs::File::open(path)?;
        let too_large = || anyhow::anyhow!("it is over the limit of {}", bytesize::ByteSize(limit));
        let size = file.metadata()?.len();
        anyhow::ensure!(size <= limit, too_large());
        let mut bytes = Vec::with_capacity(size as usize);
        anyhow::ensure!(file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit, too_large());
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
