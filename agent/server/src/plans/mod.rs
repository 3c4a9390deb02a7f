//! From a revision to something that can run: checked, compiled, and placed on suitable devices.

mod checks;
mod compilers;
mod fitting;
mod loader;
mod plan;
mod planner;
mod spares;

pub use checks::{FILES, INPUTS, OUTPUTS, WORKING, check_texts};
pub use loader::Loader;
pub use plan::{Plan, need_of, presence_at_work};
pub use planner::Planner;
pub use spares::Spares;
