//! A stand-in for `libcuda.so.1`, so that the real CUDA back end runs where there is no GPU.
//!
//! It is stricter and lazier than the driver. Its memory is its own and starts poisoned, and work
//! runs only when something waits for it, so a missing wait shows. A kernel is the CPU build from
//! the same container. It reads two files that lie beside it:
//!
//! - `libcuda.images`: anything that holds the containers, such as the guests themselves.
//! - `libcuda.conf`: lines of `devices COUNT`, `memory BYTES`, `fail FUNCTION CODE` (that call
//!   returns the code) and `fault KERNEL CODE` (running that kernel breaks the context).

#![allow(unsafe_code, reason = "it is a C library")]

mod exports;
mod gpu;
mod modules;
mod settings;

type Code = u32;
type Result<T> = std::result::Result<T, Code>;

const INVALID_VALUE: Code = 1;
const OUT_OF_MEMORY: Code = 2;
const NOT_INITIALIZED: Code = 3;
const NO_DEVICE: Code = 100;
const INVALID_DEVICE: Code = 101;
const INVALID_CONTEXT: Code = 201;
const INVALID_PTX: Code = 218;
const INVALID_HANDLE: Code = 400;
const NOT_FOUND: Code = 500;
const NOT_READY: Code = 600;
const ILLEGAL_ADDRESS: Code = 700;

fn require(condition: bool, otherwise: Code) -> Result<()> {
    if condition { Ok(()) } else { Err(otherwise) }
}
