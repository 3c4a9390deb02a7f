//! What wasmtime's store holds for the run.

use wasmtime_wasi::p1::WasiP1Ctx;

use super::host::Host;
use super::memory::MemoryLimiter;
use super::wasi::{FileBudget, Grants};

pub struct State {
    pub wasi: WasiP1Ctx,
    pub memory: MemoryLimiter,
    pub files: Option<FileBudget>,
    pub grants: Grants,
    pub host: Host,
}
