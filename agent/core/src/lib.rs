//! The OpenMP-style core: a mapping table, a symbol cache and an allocator above one [`Device`].
//!
//! A [`Context`] is one run's use of one device. All that a guest asks is validated here, once, so
//! a back end only translates. The crate does no I/O, and knows nothing of Wasm or processes: to
//! it, guest memory is a slice of bytes.

#[macro_use]
mod error;

mod allocator;
mod attachments;
mod caller;
mod context;
mod device;
mod events;
mod findings;
mod guest;
mod handles;
mod headroom;
mod programs;
mod records;
mod sites;
mod slab;
mod table;
mod window;

pub use allocator::Quota;
pub use caller::Caller;
pub use context::{Context, LaunchRequest, Observation};
pub use device::{
    Device, Direction, Dispatch, EventId, KernelId, KernelLimits, Nanoseconds, ProgramId, Progress,
    Properties, QueueId, Stacks, Until, Work,
};
pub use error::{Error, Result};
pub use events::{Event, Sink};
pub use guest::{GuestMemory, Range};
pub use headroom::Headroom;
pub use offhost_api::{Mistake, Scrutiny, Site};
pub use programs::PoolUse;
pub use records::{read_record, read_records, record_size};
pub use sites::{KeptSite, SiteId, Sites};
pub use slab::{Counter, Slab, SlabReader, SlabView};
pub use table::Entry;
pub use window::{ProgramFacts, SharedList, SymbolFacts, Window};
