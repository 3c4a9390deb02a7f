//! What an agent and its nodes say to each other, and how NATS carries it.
//!
//! | In NATS | Carries |
//! |---|---|
//! | bucket `offhost_presence` | a [`Seat`] for the agent, and one with a [`Heartbeat`] for each node |
//! | work queue `OFFHOST_ORDERS` | each node's [`Order`]s |
//! | bucket `offhost_claims` | whether an [`Attempt`] may still begin |
//! | stream `OFFHOST_EVENTS` | the [`Event`]s of all runs |
//! | object store `offhost_files` | modules and files on their way to nodes |
//! | object store `offhost_parcels` | the contents of [`Letter`]s that are too large for a message |
//! | plain requests | [`Call`]s to a node, and a node's [`Wanted`] files |
//!
//! Anything may arrive twice, and anything that no stream keeps may be lost.

pub mod archive;
mod claims;
mod connection;
mod handle;
mod letters;
mod messages;
mod objects;
mod seat;
mod streams;

pub use connection::{Connection, to_json};
pub use handle::Bus;
pub use letters::{Body, Content, Draft, Letter};
pub use messages::{
    Attempt, Call, Event, Heartbeat, Introduction, Order, Start, VERSION, Wanted, subjects,
};
pub use objects::{PIECE_BYTES, Shelf};
pub use seat::{NoNews, Occupant, Seat, SeatTaken};
pub use streams::ORDER_LIFETIME;
