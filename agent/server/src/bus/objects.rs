//! Files in an object store. Each is cut into pieces, so that a failure costs only one of them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::jetstream::object_store::{GetErrorKind, ObjectStore};
use tokio::io::AsyncReadExt;

/// A file's last piece is shorter than this, and may be empty.
pub const PIECE_BYTES: usize = 4 << 20;
const MAX_STALL: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Shelf(pub(super) ObjectStore);

fn object(name: &str, piece: u64) -> String {
    format!("{name}.{piece}")
}

impl Shelf {
    pub fn cut(mut file: &File, piece: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(piece.saturating_mul(PIECE_BYTES as u64)))?;
        tokio::task::block_in_place(|| file.take(PIECE_BYTES as u64).read_to_end(&mut bytes))?;
        Ok(bytes)
    }

    pub async fn has(&self, name: &str, piece: u64) -> bool {
        self.0.info(object(name, piece)).await.is_ok_and(|info| !info.deleted)
    }

    pub async fn put(&self, name: &str, piece: u64, mut bytes: &[u8]) -> Result<()> {
        Ok(self.0.put(object(name, piece).as_str(), &mut bytes).await.map(drop)?)
    }

    pub async fn get(&self, name: &str, piece: u64) -> Result<Option<Vec<u8>>> {
        let found = match self.0.get(object(name, piece)).await {
            Err(error) if error.kind() == GetErrorKind::NotFound => return Ok(None),
            found => found?,
        };
        let length = found.info().size.min(PIECE_BYTES);
        let (mut reader, mut bytes) = (found, Vec::with_capacity(length));
        while bytes.len() < length {
            let read = tokio::time::timeout(MAX_STALL, reader.read_buf(&mut bytes)).await;
            anyhow::ensure!(read.context("the download stalled")?? > 0, "the download broke off");
        }
        Ok(Some(bytes))
    }

    /// What cannot be removed expires.
    pub async fn remove(self, name: String, pieces: u64) {
        for piece in 0..pieces {
            let _ = self.0.delete(object(&name, piece)).await;
        }
    }
}
