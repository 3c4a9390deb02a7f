//! A run's record: accepted, begun, finished and removed, each stored before anyone hears of it.

mod ending;
mod held;
mod live;
pub mod outputs;
mod registry;
mod retention;
mod view_file;
mod views;

pub use held::MAX_HELD_BYTES;
pub use live::{Held, Live};
pub use registry::Runs;
pub use retention::FETCHING_TIME;
