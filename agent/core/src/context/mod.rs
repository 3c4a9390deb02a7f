//! One run's use of one device. `state` defines [`Context`], and most other files add one group of
//! calls to it.

mod arguments;
mod associations;
mod counts;
mod features;
mod launch;
mod list;
mod mapping;
mod memory;
mod named;
mod observing;
mod order;
mod programs;
mod queues;
mod single;
mod spans;
mod state;
mod symbols;

pub use arguments::LaunchRequest;
pub use state::{Context, Observation};
