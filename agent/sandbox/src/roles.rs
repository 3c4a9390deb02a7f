//! The first arguments with which the agent starts its own binary as a child.

/// The binary must then call [`compiler_process::serve`](crate::compiler_process::serve).
pub const COMPILER_ROLE: &str = "compiler-process";

/// The binary must then call [`worker::serve`](crate::worker::serve).
pub const WORKER_ROLE: &str = "worker-process";
