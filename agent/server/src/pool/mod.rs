//! The agent's side of a pool. It hands runs to nodes, and follows what becomes of them.
//!
//! The agent decides where a run goes, stores that, and then orders the node to start it. From then on
//! the run is an [`Errand`], which ends with the node's report or with the node's loss.

mod assignment;
mod dispatch;
mod errand;
mod events;
mod roster;
mod state;
mod supply;
mod tracking;
mod watch;

pub use dispatch::list_uploads;
pub use errand::{Ending, Errand};
pub use state::Pool;
