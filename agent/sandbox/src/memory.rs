//! The limit on a guest's own memory.

use wasmtime::{ResourceLimiter, Result};

/// A table's element takes a pointer in the agent.
const ELEMENT_BYTES: u64 = 8;

/// Counts all of a guest's memories and tables together.
pub struct MemoryBudget {
    pub limit: u64,
    /// Memory never shrinks, so this is also the peak.
    pub used: u64,
    /// The total that the guest last asked for in vain.
    pub refused: Option<u64>,
}

impl MemoryBudget {
    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: u64) -> bool {
        let total = self.used.saturating_add(((desired - current) as u64).saturating_mul(unit));
        if maximum.is_some_and(|maximum| desired > maximum) {
            return false;
        }
        if total > self.limit {
            self.refused = Some(total);
            return false;
        }
        self.used = total;
        true
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        Ok(self.grow(current, desired, maximum, 1))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        Ok(self.grow(current, desired, maximum, ELEMENT_BYTES))
    }

    /// Each memory reserves gigabytes of the agent's address space.
    fn memories(&self) -> usize {
        4
    }
}
