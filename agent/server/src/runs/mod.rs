//! A run's record: accepted, begun, finished and removed, each stored before anyone hears of it.

mod ending;
mod held;
mod link;
mod live;
pub mod outputs;
mod registry;
mod retention;
pub mod view_file;
mod views;

pub use held::MAX_HELD_BYTES;
pub use link::Link;
pub use live::{Held, Live};
pub use registry::Runs;
pub use retention::FETCHING_TIME;
