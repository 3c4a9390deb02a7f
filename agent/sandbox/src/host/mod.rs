//! The host functions of `offhost_v1`, expanded from the interface's one declaration.

mod calls;
mod devices;
mod ledger;
mod parameters;
mod service;

use std::sync::Arc;
use std::time::Duration;

pub use devices::{Devices, starting_watch};
use offhost_abi::*;
use offhost_core::{Budget, Caller, Charge, Error, GuestMemory, Result, Sites};
use parameters::{Parameter, read_records};
use rustix::time::{ClockId, clock_gettime};
pub use service::Service;
use wasmtime::{Engine, Extern, Linker, Memory, Trap};
use wasmtime_wasi::p1::WasiP1Ctx;

use crate::contents::Width;
use crate::memory::MemoryBudget;
use crate::observer::Recorder;
use crate::wasi::{FileBudget, Grants};
use crate::{Observer, Report, RunStatus, Stop};

/// All that belongs to one run.
pub struct State {
    pub wasi: WasiP1Ctx,
    pub memory: MemoryBudget,
    pub files: Option<FileBudget>,
    pub grants: Grants,
    pub host: Host,
}

pub struct Host {
    pub stop: Stop,
    pub service: Service,
    /// The bytes at the start of the guest's memory that no call may touch.
    pub guard_bytes: u64,
    /// The CPU time that this thread had used before the run.
    earlier_cpu_time: Duration,
    memory: Option<Memory>,
    devices: Devices,
    sites: Sites,
    recorder: Recorder,
    scratch: Scratch,
}

/// Kept from call to call.
struct Scratch {
    last_error: String,
    items: Vec<MapItem>,
    arguments: Vec<Argument>,
    charge: Charge,
}

impl Scratch {
    /// Reads a map list into `self.items`.
    #[inline]
    fn read_items(&mut self, memory: &GuestMemory<'_>, items: (u64, u32)) -> Result<()> {
        let items = read_records(memory, items, limits::LIST_ITEMS, &mut self.items)?;
        self.charge.cover(size_of_val(items)).inspect_err(|_| self.items = Vec::new())
    }
}

/// One call in progress.
struct Call<'a> {
    caller: Caller<'a, Recorder>,
    service: &'a mut Service,
    grants: &'a mut Grants,
    devices: &'a mut Devices,
    scratch: &'a mut Scratch,
    /// Whether the call only gives something up. Code that cleans up rarely looks at a status, and
    /// a destructor cannot pass one on, so such a call does not count as telling of a lost device.
    is_clean_up: bool,
}

impl Host {
    pub fn new(
        devices: Devices,
        service: Service,
        stop: Stop,
        budget: &Budget,
        observer: Arc<Observer>,
    ) -> Self {
        let (sites, (last_error, items, arguments)) = (Sites::new(budget), Default::default());
        let scratch = Scratch { last_error, items, arguments, charge: budget.charge("map lists") };
        let recorder = Recorder::start(observer, &sites, budget);
        let (guard_bytes, earlier_cpu_time, memory) = (0, cpu_time_of_this_thread(), None);
        Self {
            stop,
            service,
            guard_bytes,
            earlier_cpu_time,
            memory,
            devices,
            sites,
            recorder,
            scratch,
        }
    }

    /// The CPU time of the guest's own code and calls. Call it on the run's thread.
    pub fn thread_cpu_time(&self) -> Duration {
        cpu_time_of_this_thread().saturating_sub(self.earlier_cpu_time)
    }

    /// The same with that of its devices' processes, whose threads a native program would own.
    pub fn process_cpu_time(&mut self) -> Duration {
        self.thread_cpu_time() + self.devices.cpu_time()
    }

    /// Closes the devices that a guest has left open as it exits.
    pub fn close_devices(&mut self) {
        self.devices.close_all(&self.sites, &mut self.recorder);
    }

    /// Ends every device at once, and fills in their part of the report.
    pub fn finish(mut self, status: RunStatus) -> Report {
        self.devices.finish(status, &self.sites, &mut self.recorder)
    }

    /// Keeps the message for the guest, and gives the code. A run that must stop traps instead.
    #[cold]
    fn fail(&mut self, mut error: Error, is_clean_up: bool) -> wasmtime::Result<u32> {
        if self.stop.is_requested() {
            return Err(Trap::Interrupt.into());
        }
        if error.status() == Status::DeviceLost {
            error = self.devices.retire_lost(&self.sites, &mut self.recorder).unwrap_or(error);
            if !is_clean_up {
                self.devices.note_that_guest_knows();
            }
        }
        error.message().clone_into(&mut self.scratch.last_error);
        Ok(error.status() as u32)
    }
}

fn cpu_time_of_this_thread() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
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
    let (bytes, State { host, grants, .. }) = memory.data_and_store_mut(&mut store);
    let Host { service, guard_bytes, devices, sites, recorder, scratch, .. } = host;
    let memory = GuestMemory { bytes, guard_bytes: *guard_bytes };
    let caller = Caller { memory, sites, sink: recorder };
    let mut call = Call { caller, service, grants, devices, scratch, is_clean_up: false };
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
pub fn linker(engine: &Engine, width: Width) -> wasmtime::Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    define_calls(&mut linker)?;
    crate::wasi::define(&mut linker, width)?;
    Ok(linker)
}
