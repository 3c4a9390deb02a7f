//! Disk space that counts against an owner before the database knows of it.

use std::collections::HashMap;
use std::sync::Arc;

use offhost_api::{Name, Size};
use parking_lot::Mutex;

use crate::Result;

/// The disk space that each owner takes and the database does not count: uploads in progress, new
/// trees, and the inputs of unfinished runs.
#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<HashMap<Name, u64>>>);

/// Counts against its owner's `--max-stored` until it is dropped.
pub struct Claim {
    claims: Claims,
    owner: Name,
    bytes: u64,
}

impl Claims {
    pub fn empty(&self, owner: &Name) -> Claim {
        Claim { claims: self.clone(), owner: owner.clone(), bytes: 0 }
    }
}

impl Claim {
    pub fn owner(&self) -> &Name {
        &self.owner
    }

    /// Adds `bytes`, unless the owner would pass `quota`. `stored` is what the database counts.
    pub fn extend(&mut self, bytes: u64, stored: u64, quota: Size) -> Result<()> {
        let (owner, mut claims) = (&self.owner, self.claims.0.lock());
        let stored = stored + claims.get(owner).unwrap_or(&0);
        require!(
            stored + bytes <= quota.0,
            TooLarge,
            "`{owner}` has {} of uploads, revisions and inputs, and may have {quota}; the agent's \
             --max-stored sets that",
            Size(stored)
        );
        *claims.entry(owner.clone()).or_default() += bytes;
        self.bytes += bytes;
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let mut claims = self.claims.0.lock();
            claims.entry(self.owner.clone()).and_modify(|bytes| *bytes -= self.bytes);
            claims.retain(|_, bytes| *bytes > 0);
        }
    }
}
