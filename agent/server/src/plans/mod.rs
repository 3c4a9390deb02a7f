//! From a revision to something that can run: checked, compiled, and placed on suitable devices.

mod checks;
mod compilers;
mod placement;
mod plan;
mod planner;
mod spares;

pub use checks::{FILES, INPUTS, OUTPUTS, WORKING, check_texts};
pub use placement::presence_at_work;
pub use plan::Plan;
pub use planner::Planner;
