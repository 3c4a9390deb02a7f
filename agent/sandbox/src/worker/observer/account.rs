//! What each site has copied, and which mistakes it has made.

use offhost_core::{Counter, Mistake, SiteId};

/// The account of copies by device address, which have no site.
pub const BY_ADDRESS: usize = 0;
/// That of all sites after the first `OWN_ACCOUNTS`.
pub const OTHER_SITES: usize = 1;
/// That of the first site.
pub const FIRST_SITE: usize = 2;
const OWN_ACCOUNTS: usize = 1 << 16;

/// What one site has done.
#[derive(Default)]
pub struct Account {
    /// The count, bytes and time of copies in each direction.
    pub flows: [[Counter; 3]; 2],
    pub is_implicit: Counter,
    /// The count and bytes of each mistake.
    pub mistakes: [[Counter; 2]; Mistake::ALL.len()],
}

#[inline]
pub fn account_of(site: SiteId) -> usize {
    if site.index() < OWN_ACCOUNTS { FIRST_SITE + site.index() } else { OTHER_SITES }
}
