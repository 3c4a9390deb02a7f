//! Puts modules and files in the object store when a node asks for them.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use tokio::sync::Semaphore;

use super::Pool;
use super::assignment::Assignment;
use super::dispatch::read_uploads;
use crate::bus::{PIECE_BYTES, Shelf, Wanted, subjects};

/// Each has a piece in memory.
const MAX_AT_ONCE: usize = 16;

impl Pool {
    /// It returns only with an error.
    pub(super) async fn supply_files(self: &Arc<Self>) -> Result<()> {
        let mut requests = self.bus.client.subscribe(subjects::WANTED).await?;
        let room = Arc::new(Semaphore::new(MAX_AT_ONCE));
        while let Some(request) = requests.next().await {
            let (Ok(wanted), Some(reply)) =
                (serde_json::from_slice(&request.payload), request.reply)
            else {
                continue;
            };
            let (pool, permit) = (Arc::clone(self), Arc::clone(&room).acquire_owned().await?);
            tokio::spawn(async move {
                let failure = pool.supply(wanted).await.err().map(|error| format!("{error:#}"));
                pool.bus.tell(reply.to_string(), failure.unwrap_or_default().into());
                drop(permit);
            });
        }
        bail!("the subscription has ended")
    }

    async fn supply(&self, wanted: Wanted) -> Result<()> {
        let assignment = self.assignment(&wanted.attempt).context("its run has ended")?;
        let name = wanted.digest.as_str();
        // Many nodes may want the same file at the same moment.
        let _alone = self.supplying.lock(&wanted.digest).await;
        if !wanted.is_damaged && self.bus.files.has(name, wanted.piece).await {
            return Ok(());
        }
        let bytes = self.read_piece(&assignment, &wanted)?;
        self.bus.files.put(name, wanted.piece, &bytes).await.context("NATS does not take it")
    }

    fn read_piece(
        &self,
        assignment: &Assignment,
        Wanted { digest, piece, .. }: &Wanted,
    ) -> Result<Vec<u8>> {
        let Assignment { plan, folder, .. } = assignment;
        if digest == plan.digest() {
            let json = plan.to_json();
            return Ok(json.chunks(PIECE_BYTES).nth(*piece as usize).unwrap_or_default().to_vec());
        }
        // An upload may have expired while its run waited. The run's own link to it remains.
        let input = || {
            let (path, _) = read_uploads(folder).into_iter().find(|(_, other)| other == digest)?;
            File::open(folder.0.join(path)).ok()
        };
        let file = File::open(self.storage.layout.blob(digest)).ok().or_else(input);
        Ok(Shelf::cut(&file.context("the agent no longer has it")?, *piece)?)
    }
}
