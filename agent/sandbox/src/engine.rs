//! The settings of wasmtime, which a compiler process and a worker must share.

use std::sync::Arc;

use anyhow::Result;
use wasmtime::{Config, Engine};

use crate::module::{Sharing, Width};
use crate::stacks::CallStack;
use crate::thread_stacks::ThreadStacks;

/// The room for host calls, on top of the native stack that a guest may fill.
const HOST_STACK_BYTES: usize = 2 << 20;

/// The most memory of a wasm64 guest. It is reserved at once, so that it never moves and each
/// access is checked against a constant.
pub const WASM64_MEMORY_BYTES: u64 = 256 << 30;
/// The most that the heap of a guest's exceptions can grow to. Its growth is charged as memory.
const EXCEPTION_HEAP_BYTES: u64 = 4 << 30;

/// Each access of a wasm64 guest is still checked, but the processor may read past a check
/// speculatively. A worker holds nothing but its own run's data, and the run can already execute
/// native code in its device process.
#[allow(unsafe_code)]
fn check_bounds_by_branching(config: &mut Config) {
    // SAFETY: this flag changes nothing that a program can observe, apart from timing.
    unsafe { config.cranelift_flag_set("enable_heap_access_spectre_mitigation", "false") };
}

/// Only the width affects the compiled code.
pub fn engine(width: Width, sharing: Sharing, call_stack: CallStack) -> Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(call_stack.bytes);
    config.async_stack_size(call_stack.bytes + HOST_STACK_BYTES);
    // C++ needs exceptions. Nothing that guests are written in needs collected objects.
    config.wasm_exceptions(true).wasm_gc(false).gc_heap_reservation(EXCEPTION_HEAP_BYTES);
    // wasmtime makes backtraces by itself, and registering this would slow each load.
    config.native_unwind_info(false);
    // Its default is read from the user's environment, which must change nothing.
    config.wasm_backtrace_details(wasmtime::WasmBacktraceDetails::Disable);
    if width == Width::Wasm64 {
        check_bounds_by_branching(&mut config);
        config.memory_reservation(WASM64_MEMORY_BYTES).memory_may_move(false);
        config.wasm_multi_memory(false);
    }
    if sharing != Sharing::None {
        config.shared_memory(true).with_host_stack(Arc::new(ThreadStacks));
    }
    Ok(Engine::new(&config)?)
}
