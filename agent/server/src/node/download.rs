//! Gets one file from the agent, by way of the object store.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_nats::Request;
use offhost_api::Digest;
use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;

use crate::bus::{Attempt, Bus, PIECE_BYTES, Wanted, subjects, to_json};
use crate::storage::Layout;

const MAX_SUPPLY_TIME: Duration = Duration::from_secs(10);

/// Stores the file under its digest, once it is known to have that. Returns its length.
pub async fn download(
    bus: &Bus,
    layout: &Layout,
    attempt: &Attempt,
    digest: &Digest,
) -> Result<u64> {
    for is_damaged in [false, true] {
        let (mut file, mut hasher) = (NamedTempFile::new_in(layout.scratch())?, Sha256::new());
        for piece in 0.. {
            let wanted =
                Wanted { attempt: attempt.clone(), digest: digest.clone(), piece, is_damaged };
            let bytes = get_piece(bus, wanted).await?;
            tokio::task::block_in_place(|| {
                hasher.update(&bytes);
                file.write_all(&bytes)
            })?;
            if bytes.len() < PIECE_BYTES {
                break;
            }
        }
        if Digest::from_hasher(hasher) == *digest {
            return Ok(file.persist(layout.blob(digest))?.metadata()?.len());
        }
    }
    bail!("what arrives has another digest")
}

async fn get_piece(bus: &Bus, mut wanted: Wanted) -> Result<Vec<u8>> {
    let (name, piece) = (wanted.digest.to_string(), wanted.piece);
    if !wanted.is_damaged {
        match bus.while_up(bus.files.get(&name, piece)).await {
            Ok(Some(bytes)) => return Ok(bytes),
            Ok(None) => {}
            Err(_) => wanted.is_damaged = true,
        }
    }
    bus.retry(|| async {
        ask_agent(bus, &wanted).await?;
        bus.files.get(&name, piece).await?.context("NATS no longer has it")
    })
    .await
}

/// It waits for an agent that is restarting, however long that takes.
async fn ask_agent(bus: &Bus, wanted: &Wanted) -> Result<()> {
    loop {
        let request = Request::new().payload(to_json(wanted).into()).timeout(Some(MAX_SUPPLY_TIME));
        if let Ok(answer) = bus.client.send_request(subjects::WANTED, request).await {
            ensure!(answer.payload.is_empty(), "{}", String::from_utf8_lossy(&answer.payload));
            return Ok(());
        }
        tokio::time::sleep(bus.beat()).await;
    }
}
