//! The jailed process that runs one guest: wasmtime, WASI, the host functions, and the core.
//!
//! It has three threads of its own. The main one runs the guest. `control` takes the agent's
//! commands and passes kernels' output on. `viewer` answers questions and sends checkpoints.

mod agent;
mod control;
mod execution;
mod guest;
mod host;
mod jail;
mod main;
mod memory;
mod null_guard;
mod observer;
mod output;
mod requests;
mod run;
mod state;
mod traps;
mod viewer;
mod wasi;

pub(crate) use guest::{link, linker};
pub use main::serve;
