//! The OpenMP-style core: a mapping table, a symbol cache and an allocator above one [`Device`].
//!
//! A [`Context`] is one run's use of one device. All that a guest asks is validated here, once, so
//! a back end only translates. The crate does no I/O, and knows nothing of Wasm or processes: to
//! it, guest memory is a slice of bytes.

#[macro_use]
mod error;

mod allocator;
mod attachments;
mod budget;
mod context;
mod device;
mod events;
mod findings;
mod guest;
mod handles;
mod sites;
mod slab;
mod table;
mod window;

pub use allocator::Quota;
pub use budget::{Budget, Charge};
pub use context::{Context, LaunchRequest, Observation, PoolUse};
pub use device::{
    Device, Dispatch, EventId, KernelId, KernelLimits, Nanoseconds, ProgramId, Progress,
    Properties, QueueId, Stacks, Until, Work,
};
pub use error::{Error, Result};
pub use events::{Direction, Event, Sink};
pub use findings::{Mistake, Scrutiny};
pub use guest::{Caller, GuestMemory, Range};
pub use sites::{KeptSite, Site, SiteId, Sites};
pub use slab::{Slab, SlabReader, SlabView, Tally};
pub use table::Entry;
pub use window::{ProgramFacts, Shelf, SymbolFacts, Window};
