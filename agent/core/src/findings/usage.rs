//! The mistakes that show in the order of events alone.
//!
//! A kernel can follow any pointer, so all work on the device counts as using every mapping. Each
//! piece of work starts a new epoch, and what a row remembers from an earlier one is void. So a
//! launch costs one addition, however large the table.

use std::collections::BTreeMap;

use offhost_abi::MappingKind;

use crate::events::OnMistake;
use crate::table::Row;
use crate::{Mistake, Range, SiteId};

// A row's `usage` is its epoch, then the site of its unused upload, then these flags.
const UNUSED: u64 = 1;
const WRITTEN: u64 = 2;
const UNUSED_UPLOAD: u64 = 4;
const SITE_SHIFT: u32 = 3;
const EPOCH: u64 = 1 << 24;

const _: () = assert!((offhost_abi::limits::SITES as u64) << SITE_SHIFT <= EPOCH);

/// About this many of the latest freed ranges are remembered.
const FREED_SLOTS: usize = 1024;
const MAX_PARTIAL_UPLOADS: usize = 1 << 16;

pub const LARGEST_SCALAR_BYTES: u64 = 16;

/// Whether it maps a single value, as for a reduction. Nothing that happens to that counts as waste.
#[inline]
pub fn is_scalar(row: &Row) -> bool {
    row.range().length() <= LARGEST_SCALAR_BYTES && row.kind() == MappingKind::Counted
}

pub struct Usage {
    epoch: u64,
    /// This epoch's uploads of less than a whole mapping: the end and the site, by begin.
    partial_uploads: BTreeMap<u64, (u64, SiteId)>,
    /// A direct-mapped cache of the fingerprints of freed mappings.
    freed: Box<[u64; FREED_SLOTS]>,
}

/// Returns a mapping's fingerprint, and its slot in `freed`.
#[inline]
fn fingerprint(row: &Row) -> (usize, u64) {
    const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
    let Range { begin, end } = match row.kind() {
        // The same line and length count as a repeat, whatever the address.
        MappingKind::Allocated => Range { begin: 0, end: row.range().length() },
        _ => row.range(),
    };
    let mixed = (begin.wrapping_mul(ODD) ^ end.rotate_left(21) ^ u64::from(row.site().0) << 43)
        .wrapping_mul(ODD);
    ((mixed >> (64 - FREED_SLOTS.ilog2())) as usize, mixed | 1)
}

impl Usage {
    pub fn new() -> Self {
        Self { epoch: EPOCH, partial_uploads: BTreeMap::new(), freed: Box::new([0; _]) }
    }

    /// A launch, or a copy by device address.
    #[inline]
    pub fn worked(&mut self) {
        self.epoch = self.epoch.wrapping_add(EPOCH);
        if !self.partial_uploads.is_empty() {
            self.partial_uploads.clear();
        }
    }

    #[inline]
    pub fn created(&mut self, row: &Row, mut report: impl OnMistake) {
        row.usage.set(self.epoch | UNUSED);
        let (slot, fingerprint) = fingerprint(row);
        if self.freed[slot] == fingerprint && !is_scalar(row) {
            report(Mistake::RepeatedAllocation, row.site(), row.range().length());
        }
    }

    #[inline]
    pub fn uploaded(&mut self, row: &Row, range: Range, site: SiteId, mut report: impl OnMistake) {
        let mut known = self.known(row);
        self.void_partial_uploads(range, &mut report);
        if range == row.range() {
            void_upload(row, known, report);
            known = known & UNUSED | UNUSED_UPLOAD | u64::from(site.0) << SITE_SHIFT;
        } else if self.partial_uploads.len() < MAX_PARTIAL_UPLOADS {
            self.partial_uploads.entry(range.begin).or_insert((range.end, site));
        }
        row.usage.set(self.epoch | known | WRITTEN);
    }

    #[inline]
    pub fn downloaded(
        &mut self,
        row: &Row,
        range: Range,
        site: SiteId,
        mut report: impl OnMistake,
    ) {
        if self.known(row) & (UNUSED | WRITTEN) == UNUSED && !row.is_lent() {
            report(Mistake::UninitialisedCopyBack, site, range.length());
        }
    }

    #[inline]
    pub fn ending(&mut self, row: &Row, mut report: impl OnMistake) {
        if row.owns_memory() {
            let (slot, fingerprint) = fingerprint(row);
            self.freed[slot] = fingerprint;
        }
        // Other device memory outlives its mapping, and a lent address may have gone to a library.
        if !row.owns_memory() || row.is_lent() {
            return self.void_partial_uploads(row.range(), |_, _, _| ());
        }
        let known = self.known(row);
        if known & UNUSED != 0 {
            report(Mistake::UnusedAllocation, row.site(), row.range().length());
        }
        self.void_partial_uploads(row.range(), &mut report);
        void_upload(row, known, report);
    }

    /// Whether the device has done any work since the row was created.
    pub fn has_seen_work(&self, row: &Row) -> bool {
        self.known(row) & UNUSED == 0
    }

    /// What has happened to a row in this epoch.
    #[inline]
    fn known(&self, row: &Row) -> u64 {
        Some(row.usage.get() ^ self.epoch).filter(|&known| known < EPOCH).unwrap_or(0)
    }

    /// Reports the unused uploads that lie wholly in `range`.
    #[inline]
    fn void_partial_uploads(&mut self, range: Range, mut report: impl OnMistake) {
        if self.partial_uploads.is_empty() {
            return;
        }
        // An upload that only starts in the range is dropped too, so that none is examined twice.
        for (begin, (end, site)) in
            self.partial_uploads.extract_if(range.begin..range.end, |_, _| true)
        {
            if end <= range.end {
                report(Mistake::UnusedTransfer, site, end - begin);
            }
        }
    }
}

#[inline]
fn void_upload(row: &Row, known: u64, mut report: impl OnMistake) {
    if known & UNUSED_UPLOAD != 0 {
        report(Mistake::UnusedTransfer, SiteId((known >> SITE_SHIFT) as u32), row.range().length());
    }
}
