//! The pointers through which sections were mapped, where they lie outside their section.
//!
//! After `map(p[40:8])`, OpenMP translates `p` although `p` itself is not present. It calls the
//! addresses from the base to the section the mapping's extended address range.

use std::collections::{BTreeMap, BTreeSet};

/// Mappings are named by where they begin. Most have no base here, and then cost nothing.
#[derive(Default)]
pub struct Bases {
    by_mapping: BTreeMap<u64, u64>,
    /// Each base with its mapping.
    by_base: BTreeSet<(u64, u64)>,
}

impl Bases {
    pub fn insert(&mut self, mapping: u64, base: u64) {
        self.by_mapping.insert(mapping, base);
        self.by_base.insert((base, mapping));
    }

    #[inline]
    pub fn remove(&mut self, mapping: u64) {
        if let Some(base) = self.by_mapping.remove(&mapping) {
            self.by_base.remove(&(base, mapping));
        }
    }

    /// Finds the mapping for a pointer that lies inside none. That is the lowest mapping with
    /// exactly this base, or else the nearest one on either side whose extended range includes the
    /// pointer.
    pub fn find(&self, pointer: u64) -> Option<u64> {
        let exact = self.by_base.range((pointer, 0)..=(pointer, u64::MAX)).next();
        // A base that was moved back past address 0 counts as negative.
        let signed = pointer.cast_signed();
        let above = || {
            let (&mapping, base) = self.by_mapping.range(pointer..).next()?;
            (base.cast_signed() <= signed).then_some(mapping)
        };
        let below = || {
            let (&mapping, base) = self.by_mapping.range(..pointer).next_back()?;
            (0..=base.cast_signed()).contains(&signed).then_some(mapping)
        };
        exact.map(|&(_, mapping)| mapping).or_else(above).or_else(below)
    }
}
