//! The parts of a run that a call borrows.

use crate::{GuestMemory, Sites};

/// What a run lends to a call, and shares among its devices.
pub struct Caller<'a, S> {
    /// The guest's memory.
    pub memory: GuestMemory<'a>,
    /// The run's names and source places.
    pub sites: &'a mut Sites,
    /// Where events go.
    pub sink: &'a mut S,
}
