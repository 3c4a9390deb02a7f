//! Instantiates a guest, and runs its code.

use wasmtime::{Instance, Result, Store, ThrownException, Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use super::guest::LoadedGuest;
use super::null_guard::{self, NullGuard};
use super::state::State;
use super::traps::BadAccess;
use crate::stacks;

/// The outer error is a failure to start, and the inner one how the guest's own code ended.
pub async fn execute(guest: &LoadedGuest, store: &mut Store<State>) -> Result<Result<()>> {
    let instance = match guest.linked.instantiate_async(&mut *store).await {
        Ok(instance) => instance,
        Err(error) if is_from_start_function(&error) => return Ok(Err(error)),
        Err(error) => return Err(error),
    };
    let start = instance.get_typed_func::<(), ()>(&mut *store, "_start")?;
    let memory = instance.get_memory(&mut *store, "memory").filter(|_| guest.layout.has_null_guard);
    let guard = memory.map(|memory| NullGuard::raise(store, memory)).transpose()?.flatten();
    if guard.is_none() {
        return Ok(start.call_async(store, ()).await);
    }
    store.data_mut().host.guard_bytes = offhost_abi::NULL_GUARD_BYTES;
    let outcome = start.call_async(&mut *store, ()).await;
    Ok(match (find_bad_access(guest, instance, store, &outcome), outcome) {
        (None, outcome) => outcome,
        (Some(access), Err(trap)) if !trap.is::<I32Exit>() => Err(trap.context(access)),
        // It has got to its end before it could be stopped.
        (Some(access), _) => Err(wasmtime::Error::from(Trap::MemoryOutOfBounds).context(access)),
    })
}

/// A module's start function runs as it is instantiated.
fn is_from_start_function(error: &wasmtime::Error) -> bool {
    error.is::<Trap>() || error.is::<ThrownException>() || error.is::<WasmBacktrace>()
}

fn find_bad_access(
    guest: &LoadedGuest,
    instance: Instance,
    store: &mut Store<State>,
    outcome: &Result<()>,
) -> Option<BadAccess> {
    let is_stopped = store.data().host.stop.is_requested();
    let has_trapped = outcome.as_ref().is_err_and(|error| !error.is::<I32Exit>() && !is_stopped);
    let pointer = instance.get_global(&mut *store, stacks::POINTER_EXPORT);
    let has_overflowed =
        pointer.and_then(|it| it.get(store).i64()).is_some_and(stacks::has_overflowed);
    match guest.layout.stack_bytes {
        Some(stack_bytes) if has_overflowed && has_trapped => {
            Some(BadAccess::StackOverflow { stack_bytes })
        }
        _ => null_guard::fault().map(|address| BadAccess::NullPointer { address }),
    }
}
