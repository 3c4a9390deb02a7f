//! Settles whether an attempt begins. Its node and the agent both try to create one key, and only one
//! of them can.

use anyhow::Result;
use async_nats::jetstream::kv::UpdateErrorKind;

use super::{Attempt, Bus};

impl Bus {
    /// Returns whether `claimant` is the first to ask.
    pub async fn claim(&self, attempt: &Attempt, claimant: &str) -> Result<bool> {
        self.retry(|| async {
            match self.claims.update(&attempt.0, claimant.to_owned().into(), 0).await {
                Ok(_) => Ok(true),
                // An earlier try may have succeeded, although its answer was lost.
                Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => {
                    Ok(self.claims.get(&attempt.0).await?.is_some_and(|holder| holder == claimant))
                }
                Err(error) => Err(error.into()),
            }
        })
        .await
    }
}
