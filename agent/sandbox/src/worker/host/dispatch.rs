//! Expands the interface's one declaration into wasmtime functions. Each checks its parameters, and
//! calls the method of [`HostCall`] that has its name.

use offhost_abi::*;
use offhost_core::{Caller, GuestMemory, Result};
use wasmtime::{Extern, Linker, Memory};

use super::parameters::Parameter;
use super::state::{Host, HostCall};
use crate::worker::state::State;

#[inline(always)]
fn dispatch(
    mut store: wasmtime::Caller<'_, State>,
    body: impl FnOnce(&mut HostCall<'_>) -> Result<()>,
) -> wasmtime::Result<u32> {
    let memory = match store.data().host.memory {
        Some(memory) => memory,
        None => find_memory(&mut store)?,
    };
    let (bytes, State { host, grants, .. }) = memory.data_and_store_mut(&mut store);
    let Host { service, guard_bytes, devices, sites, recorder, scratch, .. } = host;
    let memory = GuestMemory { bytes, guard_bytes: *guard_bytes };
    let caller = Caller { memory, sites, sink: recorder };
    let mut call = HostCall { caller, service, grants, devices, scratch, is_clean_up: false };
    match (body(&mut call), call.is_clean_up) {
        (Ok(()), _) => Ok(Status::Ok as u32),
        (Err(error), is_clean_up) => host.fail(error, is_clean_up),
    }
}

#[cold]
fn find_memory(store: &mut wasmtime::Caller<'_, State>) -> wasmtime::Result<Memory> {
    let memory = store.get_export("memory").and_then(Extern::into_memory);
    store.data_mut().host.memory = memory;
    memory.ok_or_else(|| wasmtime::format_err!("the module exports no `memory`"))
}

macro_rules! define_calls {
    ($($(#[doc = $doc:literal])* fn $name:ident($($parameter:ident: $ty:ty),*);)*) => {
        /// Adds every call of the interface.
        pub fn define(linker: &mut Linker<State>) -> wasmtime::Result<()> {
            $(linker.func_wrap(
                MODULE,
                stringify!($name),
                |store: wasmtime::Caller<'_, State>, $($parameter: <$ty as Parameter>::Raw),*| {
                    dispatch(store, |call| {
                        $(let $parameter = <$ty>::check($parameter, &call.caller.memory)?;)*
                        call.$name($($parameter),*)
                    })
                },
            )?;)*
            Ok(())
        }
    };
}

with_calls!(define_calls);
