//! Runs PTX on the CPU, as an sm_80 GPU would, and checks each access.
//!
//! A [`Program`] is decoded once. Its kernels then run a warp at a time, with the blocks shared
//! out over the cores. The crate does no I/O, and it takes its PTX to be hostile.

mod attributes;
mod error;
mod instructions;
mod machine;
mod memory;
pub mod printf;
mod program;
mod syntax;

pub use attributes::device_attribute;
pub use error::{Cause, Fault, Refusal};
pub use machine::{Launch, Options, Output};
pub use memory::Memory;
pub use program::{Kernel, Parameter, Program};

/// The GPU that it stands for.
pub const ARCHITECTURE: &str = "sm_80";
/// The most threads in one block.
pub const MAX_BLOCK_THREADS: u32 = 1024;
/// The most shared memory of one block, static and dynamic together.
pub const MAX_SHARED_BYTES: u32 = 163 << 10;

/// The most blocks of a cooperative launch, each of which takes a thread of the host.
pub const MAX_COOPERATIVE_BLOCKS: u32 = 64;

/// The stack of one thread, which holds its local variables.
const MAX_STACK_BYTES: u32 = 128 << 10;
/// The registers of all the calls that one thread is in, where temporaries share theirs.
const MAX_REGISTERS: u32 = 1 << 14;
/// What kernels may take with `malloc`.
const MAX_HEAP_BYTES: u64 = 256 << 20;
