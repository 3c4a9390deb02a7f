//! The host functions of `offhost_v1`, expanded from the interface's one declaration.

mod calls;
mod devices;
mod ledger;
mod parameters;

pub use devices::{Devices, starting_watch};
use offhost_abi::*;
use offhost_core::{Caller, Error, GuestMemory, Result, Sites};
use parameters::Parameter;
use wasmtime::{Engine, Extern, Linker, Memory, Trap};
use wasmtime_wasi::I32Exit;
use wasmtime_wasi::p1::WasiP1Ctx;

use crate::memory::MemoryBudget;
use crate::{Counters, Report, RunStatus, Stop};

/// All that belongs to one run.
pub struct State {
    pub wasi: WasiP1Ctx,
    pub budget: MemoryBudget,
    pub host: Host,
}

pub struct Host {
    pub stop: Stop,
    memory: Option<Memory>,
    devices: Devices,
    sites: Sites,
    counters: Counters,
    scratch: Scratch,
}

/// Kept from call to call.
#[derive(Default)]
struct Scratch {
    last_error: String,
    items: Vec<MapItem>,
    arguments: Vec<Argument>,
}

/// One call in progress.
struct Call<'a> {
    caller: Caller<'a>,
    devices: &'a mut Devices,
    scratch: &'a mut Scratch,
}

impl Host {
    pub fn new(devices: Devices, stop: Stop) -> Self {
        let (sites, counters, scratch) = Default::default();
        Self { stop, memory: None, devices, sites, counters, scratch }
    }

    /// Ends every device, and fills in their part of the report.
    pub fn finish(self, status: RunStatus) -> Report {
        self.devices.finish(status, &self.sites, self.counters)
    }

    /// Keeps the message for the guest, and gives the code. A run that must stop traps instead.
    #[cold]
    fn fail(&mut self, mut error: Error) -> wasmtime::Result<u32> {
        if self.stop.is_requested() {
            return Err(Trap::Interrupt.into());
        }
        if error.status() == Status::DeviceLost {
            error = self.devices.retire_lost(&self.sites).unwrap_or(error);
        }
        error.message().clone_into(&mut self.scratch.last_error);
        Ok(error.status() as u32)
    }
}

#[inline(always)]
fn dispatch(
    mut store: wasmtime::Caller<'_, State>,
    body: impl FnOnce(&mut Call<'_>) -> Result<()>,
) -> wasmtime::Result<u32> {
    let memory = match store.data().host.memory {
        Some(memory) => memory,
        None => find_memory(&mut store)?,
    };
    let (bytes, State { host, .. }) = memory.data_and_store_mut(&mut store);
    let caller =
        Caller { memory: GuestMemory(bytes), sites: &mut host.sites, sink: &mut host.counters };
    match body(&mut Call { caller, devices: &mut host.devices, scratch: &mut host.scratch }) {
        Ok(()) => Ok(Status::Ok as u32),
        Err(error) => host.fail(error),
    }
}

#[cold]
fn find_memory(store: &mut wasmtime::Caller<'_, State>) -> wasmtime::Result<Memory> {
    let memory = store.get_export("memory").and_then(Extern::into_memory);
    store.data_mut().host.memory = memory;
    memory.ok_or_else(|| wasmtime::format_err!("the module exports no `memory`"))
}

macro_rules! define {
    ($($(#[doc = $doc:literal])* fn $name:ident($($parameter:ident: $ty:ty),*);)*) => {
        fn define_calls(linker: &mut Linker<State>) -> wasmtime::Result<()> {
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

with_calls!(define);

/// Everything that a guest can import.
pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    define_calls(&mut linker)?;
    wasmtime_wasi::p1::add_to_linker_async(&mut linker, |state: &mut State| &mut state.wasi)?;
    // wasmtime-wasi makes a trap of any status above 125, and so of C's `exit(-1)`.
    let exit = |status: i32| wasmtime::Result::<()>::Err(I32Exit(status).into());
    linker.allow_shadowing(true).func_wrap("wasi_snapshot_preview1", "proc_exit", exit)?;
    Ok(linker)
}
