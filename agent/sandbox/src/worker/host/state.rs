//! What the host functions keep for one thread, from call to call.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use offhost_abi::{Argument, Handle, MapItem, Status, limits};
use offhost_api::Report;
use offhost_core::{Call, Context, Error, GuestMemory, Result, Seat, read_records};
use offhost_device::Remote;
use rustix::time::ClockId;
use wasmtime::Trap;

use super::common::read_clock;
use super::thread::{NewThread, ThreadExit};
use super::{Common, Tables};
use crate::worker::wasi::Wasi;

/// A thread that keeps the lock for longer than this is taken to be waiting for a device.
const LOCK_PATIENCE: Duration = Duration::from_millis(100);

/// Runs a new thread with its own state, and returns once that has taken its memory.
pub type StartThread = Arc<dyn Fn(Host, Wasi, NewThread) -> io::Result<()> + Send + Sync>;

pub struct Host {
    pub common: Arc<Common>,
    pub tables: Seat<Tables>,
    pub start_thread: Option<StartThread>,
    pub(super) is_first: bool,
    /// The CPU time that this thread had used before the run.
    earlier_cpu_time: Duration,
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
    pub memory: GuestMemory<'a>,
    pub host: &'a mut Host,
    pub wasi: &'a mut Wasi,
    /// Whether the call only gives something up. Code that cleans up rarely looks at a status, and
    /// a destructor cannot pass one on, so such a call does not count as telling of a lost device.
    pub is_clean_up: bool,
    /// Whether the call's failure ends its thread, instead of returning to it.
    pub ends_thread: bool,
}

impl HostCall<'_> {
    /// The part of this call that concerns a device.
    #[inline(always)]
    pub fn to(&mut self, device: Handle) -> Call<'_, Tables> {
        Call { seat: &mut self.host.tables, memory: self.memory, device }
    }

    /// Ends the call with an error's code, or else with a trap.
    #[inline(always)]
    pub fn fail(self, error: Error) -> wasmtime::Result<u32> {
        let status = match self.ends_thread {
            true => Err(ThreadExit.into()),
            false => self.host.fail(error, self.is_clean_up),
        };
        self.host.tables.leave();
        status
    }

    /// Takes the lock, and returns a device's context.
    #[inline(always)]
    pub fn context(&mut self, device: Handle) -> Result<&mut Context<Remote>> {
        self.host.tables.lock().devices.get(device)
    }
}

impl Host {
    /// Call it on the guest's first thread.
    pub fn new(common: Arc<Common>, tables: Tables) -> Self {
        Self {
            common,
            tables: Seat::new(tables),
            start_thread: None,
            is_first: true,
            earlier_cpu_time: read_clock(ClockId::ThreadCPUTime),
            scratch: Scratch::default(),
        }
    }

    /// The same for a thread that is about to start.
    pub(super) fn another(&mut self) -> Self {
        Self {
            common: Arc::clone(&self.common),
            tables: self.tables.another(),
            start_thread: self.start_thread.clone(),
            is_first: false,
            earlier_cpu_time: Duration::ZERO,
            scratch: Scratch::default(),
        }
    }

    /// The CPU time of this thread's own code and calls.
    pub fn thread_cpu_time(&self) -> Duration {
        read_clock(ClockId::ThreadCPUTime).saturating_sub(self.earlier_cpu_time)
    }

    /// That of all threads, and of the devices' processes, whose threads a native program would own.
    pub fn process_cpu_time(&mut self) -> Duration {
        let of_devices = self.tables.lock().devices.cpu_time();
        self.tables.leave();
        of_devices
            + match self.tables.is_alone() {
                true => self.thread_cpu_time(),
                false => {
                    read_clock(ClockId::ProcessCPUTime).saturating_sub(self.common.earlier_cpu_time)
                }
            }
    }

    /// Takes the devices from the other threads, for good.
    ///
    /// After an exit the run lasts, under its deadline, until the work that the guest has left is
    /// done. But a thread that is still in a call ends with the guest, and so does its work.
    pub fn end_work(&mut self, has_exited: bool) {
        (self.common.service.no_more_requests)();
        let is_abandoned = !has_exited || self.tables.has_busy_neighbour(LOCK_PATIENCE);
        self.common.has_abandoned_work.store(is_abandoned, Ordering::SeqCst);
        let Tables { devices, sites, recorder } = self.tables.lock();
        // No other thread can be waiting any more, and this one may still ask for kernels' times.
        self.common.has_abandoned_work.store(false, Ordering::SeqCst);
        match is_abandoned {
            true => devices.settle_deferred_waits(),
            false => devices.close_all(sites, recorder),
        }
    }

    /// Ends every device at once, and fills in their part of the report.
    pub fn finish(mut self, status: offhost_api::Status) -> Report {
        let Tables { devices, sites, recorder } = self.tables.lock();
        let mut report = devices.finish(status, sites, recorder);
        let own_time =
            read_clock(ClockId::ProcessCPUTime).saturating_sub(self.common.earlier_cpu_time);
        report.cpu_time_ns = (own_time + devices.cpu_time()).as_nanos() as u64;
        // The lock is never given up, so no other thread learns that its device has gone.
        std::mem::forget(self);
        report
    }

    /// Keeps the message for the guest, and returns the code. A run that must stop traps instead.
    #[cold]
    fn fail(&mut self, mut error: Error, is_clean_up: bool) -> wasmtime::Result<u32> {
        if self.common.stop.is_requested() || self.common.has_abandoned_work.load(Ordering::SeqCst)
        {
            return Err(Trap::Interrupt.into());
        }
        if error.status() == Status::DeviceLost {
            let Tables { devices, sites, recorder } = self.tables.lock();
            error = devices.retire_lost(sites, recorder).unwrap_or(error);
            if !is_clean_up {
                devices.note_that_guest_knows();
            }
        }
        error.message().clone_into(&mut self.scratch.last_error);
        Ok(error.status() as u32)
    }
}
