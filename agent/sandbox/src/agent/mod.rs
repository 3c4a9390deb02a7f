//! The agent's side of a run. It starts the other processes, and trusts nothing that they say.

mod cache;
mod checkpoint;
mod compiler;
mod control;
mod devices;
mod monitor;
mod output;
mod run;
mod spec;
mod verdict;
mod watchdog;
mod worker;

pub use checkpoint::Checkpoint;
pub use compiler::{Compiler, Guest};
pub use devices::{list_devices, warm_up};
pub use monitor::Monitor;
pub use run::run;
pub use spec::{Log, RunContext, RunLimits, RunSpec, ServiceListener, Stdin};
pub use worker::Worker;
