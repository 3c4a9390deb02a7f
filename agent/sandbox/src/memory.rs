//! A guest's own memory, as a part of its run's budget.

use bytesize::ByteSize;
use offhost_core::{Budget, Charge};
use wasmtime::{ResourceLimiter, Result};

/// A table's element takes a pointer in the agent.
const ELEMENT_BYTES: usize = 8;

/// Counts all of a guest's memories and tables together.
pub struct MemoryBudget {
    charge: Charge,
    budget: Budget,
    /// The total that the guest last asked for in vain, and what the run's records took then.
    refused: Option<[u64; 2]>,
}

impl MemoryBudget {
    pub fn new(budget: &Budget) -> Self {
        Self { charge: budget.charge("guest"), budget: budget.clone(), refused: None }
    }

    /// Gives the guest's part back, with its peak and with why it was last refused more.
    pub fn finish(self) -> (u64, Option<String>) {
        let (limit, setting) = (ByteSize(self.budget.limit()), self.budget.setting());
        let explain = |[asked, records]: [ByteSize; 2]| match asked > limit {
            true => format!(
                "the guest asked for {asked} of memory, over its limit of {limit}; {setting} sets it"
            ),
            false => format!(
                "the guest asked for {asked} of memory, which with the run's {records} of records \
                 is over its limit of {limit}; {setting} sets it"
            ),
        };
        // Memory never shrinks, so its size is also its peak.
        (self.charge.bytes(), self.refused.map(|sizes| explain(sizes.map(ByteSize))))
    }

    fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit: usize,
    ) -> bool {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return false;
        }
        let (own, more) = (self.charge.bytes(), (desired - current).saturating_mul(unit));
        let is_granted = self.charge.add(more).is_ok();
        if !is_granted {
            self.refused = Some([own.saturating_add(more as u64), self.budget.used() - own]);
        }
        is_granted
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

/// Hands freed heap memory back to Linux. By itself glibc keeps all that lies below a live block.
#[allow(unsafe_code)]
pub fn trim_heap() {
    // SAFETY: it takes no pointer and has no precondition.
    unsafe { libc::malloc_trim(0) };
}
