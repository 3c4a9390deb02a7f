//! One run's use of one device. `state` defines [`Context`], and most other files add one group of
//! calls to it.

mod addresses;
mod analysis;
mod arguments;
mod associations;
mod call;
mod counts;
mod deferral;
mod errands;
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
mod transit;
mod unified;

pub use arguments::LaunchRequest;
pub use call::{Call, Tables};
pub use state::{Context, Observation};
