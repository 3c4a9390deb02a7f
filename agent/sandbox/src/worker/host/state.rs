//! What the host functions keep from call to call.

use std::time::Duration;

use offhost_abi::{Argument, MapItem, Status, limits};
use offhost_api::Report;
use offhost_core::{Caller, Error, GuestMemory, Result, Sites, read_records};
use rustix::time::{ClockId, clock_gettime};
use wasmtime::{Memory, Trap};

use super::{GrantedDevices, Service};
use crate::Stop;
use crate::worker::observer::Recorder;
use crate::worker::wasi::Grants;

pub struct Host {
    pub stop: Stop,
    pub service: Service,
    /// The bytes at the start of the guest's memory that no call may touch.
    pub guard_bytes: u64,
    /// The CPU time that this thread had used before the run.
    earlier_cpu_time: Duration,
    pub(super) memory: Option<Memory>,
    pub(super) devices: GrantedDevices,
    pub(super) sites: Sites,
    pub(super) recorder: Recorder,
    pub(super) scratch: Scratch,
}

/// Buffers that are reused, so that a call needs no allocation.
#[derive(Default)]
pub(super) struct Scratch {
    pub last_error: String,
    pub items: Vec<MapItem>,
    pub arguments: Vec<Argument>,
}

impl Scratch {
    /// Reads a map list into `self.items`.
    #[inline]
    pub fn read_items(&mut self, memory: &GuestMemory<'_>, items: (u64, u32)) -> Result<()> {
        read_records(memory, items, limits::LIST_ITEMS, &mut self.items).map(drop)
    }
}

/// One call in progress.
pub(super) struct HostCall<'a> {
    pub caller: Caller<'a, Recorder>,
    pub service: &'a mut Service,
    pub grants: &'a mut Grants,
    pub devices: &'a mut GrantedDevices,
    pub scratch: &'a mut Scratch,
    /// Whether the call only gives something up. Code that cleans up rarely looks at a status, and
    /// a destructor cannot pass one on, so such a call does not count as telling of a lost device.
    pub is_clean_up: bool,
}

impl Host {
    pub fn new(
        devices: GrantedDevices,
        service: Service,
        sites: Sites,
        recorder: Recorder,
        stop: Stop,
    ) -> Self {
        let scratch = Scratch::default();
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
    pub fn finish(mut self, status: offhost_api::Status) -> Report {
        self.devices.finish(status, &self.sites, &mut self.recorder)
    }

    /// Keeps the message for the guest, and returns the code. A run that must stop traps instead.
    #[cold]
    pub(super) fn fail(&mut self, mut error: Error, is_clean_up: bool) -> wasmtime::Result<u32> {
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
