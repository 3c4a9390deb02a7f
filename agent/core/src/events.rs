//! What the core tells its observers.

use crate::{Entry, Range, SiteId};

/// Which way bytes moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the guest, or from another device.
    ToDevice,
    /// To the guest, or to another device.
    FromDevice,
}

/// Something that has happened.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A mapping was created.
    Mapped(&'a Entry),
    /// A mapping ended.
    Unmapped(&'a Entry),
    /// A map item's bytes were copied.
    Synchronised {
        /// Which way.
        direction: Direction,
        /// The guest bytes.
        range: Range,
        /// The item that asked for it.
        site: SiteId,
    },
    /// Bytes were copied by device address.
    Copied {
        /// Which way.
        direction: Direction,
        /// How many.
        length: u64,
    },
    /// A pointer was attached.
    Attached {
        /// False if the device already held the right value.
        written: bool,
    },
    /// A symbol was asked for.
    SymbolLookedUp {
        /// Whether the cache had the answer.
        cached: bool,
    },
    /// A kernel was posted.
    Launched,
}

/// Consumes a run's events, on the run's own thread.
pub trait Sink {
    /// Takes note of an event.
    fn record(&mut self, event: Event<'_>);
}
