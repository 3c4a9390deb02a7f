//! The parts from which the jails of device processes, workers and compilers are built.

mod files;
mod process;
mod system_calls;

pub use files::{FileRules, Rights};
pub use process::{accept_gaps, close_inherited_files, give_up_privileges, ignore_interruptions};
pub use system_calls::{Comparison, Filter, bits};

pub use crate::threads::submit_to_agent as limit_threads;
