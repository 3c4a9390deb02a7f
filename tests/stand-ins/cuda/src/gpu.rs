//! The state of a context, and work that runs as late as it can.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Mutex;
use std::time::Instant;

use offhost_simulator::{Launch, Memory, Program};
use stand_in_common::Ranges;

use crate::modules::Function;
use crate::*;

/// A real queue is not endless either.
const MAX_PENDING: usize = 2048;

#[derive(Clone, Copy)]
pub enum End {
    Host(u64),
    Device(u64),
}

pub enum Work {
    Copy {
        /// The destination comes first.
        ends: [End; 2],
        length: usize,
    },
    Fill {
        to: u64,
        byte: u8,
        length: usize,
    },
    Launch {
        function: Function,
        arguments: Vec<u8>,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u32,
    },
    Record {
        event: usize,
    },
    /// Until that stream has done so much work.
    Await {
        stream: usize,
        count: u64,
    },
}

#[derive(Default)]
pub struct Stream {
    pending: VecDeque<Work>,
    done: u64,
    queries: u64,
}

#[derive(Default)]
pub struct Event {
    /// Its stream, and how much of that stream's work comes up to it.
    place: Option<(usize, u64)>,
    time: Option<Instant>,
    queries: u64,
}

type Table<T> = stand_in_common::Table<T, INVALID_HANDLE>;

#[derive(Default)]
pub struct Gpu {
    pub is_initialised: bool,
    pub has_context: bool,
    /// Whether the context's waits would sleep, and not spin.
    pub blocks: bool,
    /// A kernel's fault, which every later call returns.
    pub fault: Option<Code>,
    pub memory: Memory,
    pub allocations: Ranges,
    pub globals: Ranges,
    pub pinned: Ranges,
    /// The address and size of the buffer for the compiler's errors.
    pub error_log: Option<(usize, usize)>,
    pub compiled: Vec<u8>,
    /// What kernels have printed. The driver writes it out only in the calls that block.
    printed: Mutex<Vec<u8>>,
    pub modules: Table<Program>,
    pub functions: Table<Function>,
    pub streams: Table<Stream>,
    pub events: Table<Event>,
}

impl Gpu {
    pub fn allocate(&mut self, length: usize) -> Result<u64> {
        require(length > 0, INVALID_VALUE)?;
        let length = length as u64;
        require(
            self.allocations.0.values().sum::<u64>() + length <= SETTINGS.memory,
            OUT_OF_MEMORY,
        )?;
        let address = self.memory.allocate(length).ok_or(OUT_OF_MEMORY)?;
        self.allocations.0.insert(address, length);
        Ok(address)
    }

    /// Unlike the driver it does not wait, so pending work that uses the memory faults.
    pub fn free(&mut self, address: u64) -> Result<()> {
        require(
            self.allocations.0.remove(&address).is_some() && self.memory.free(address),
            INVALID_VALUE,
        )
    }

    /// Takes the outcome of a call that blocks.
    pub fn after_blocking(&mut self, outcome: Result<()>) -> Result<()> {
        let (mut stdout, printed) =
            (std::io::stdout(), std::mem::take(self.printed.get_mut().unwrap()));
        let _ = stdout.write_all(&printed).and_then(|()| stdout.flush());
        outcome
    }

    /// # Safety
    ///
    /// An end in the host's memory must be valid for `length` bytes.
    pub unsafe fn copy(&self, [to, from]: [End; 2], length: usize) -> Result<()> {
        let mut bytes = vec![0; length];
        match from {
            End::Device(address) => self.memory.read(address, &mut bytes).ok_or(ILLEGAL_ADDRESS)?,
            // SAFETY: the caller vouches for it.
            End::Host(address) => unsafe {
                bytes.as_mut_ptr().copy_from(address as *const u8, length)
            },
        }
        match to {
            End::Device(address) => self.memory.write(address, &bytes).ok_or(ILLEGAL_ADDRESS)?,
            // SAFETY: as above.
            End::Host(address) => unsafe { (address as *mut u8).copy_from(bytes.as_ptr(), length) },
        }
        Ok(())
    }

    pub fn check_device_range(&self, address: u64, length: usize) -> Result<()> {
        require(
            self.allocations.hold(address, length) || self.globals.hold(address, length),
            INVALID_VALUE,
        )
    }

    /// The driver would take pageable memory too, but slowly.
    pub fn check_host_range(&self, address: u64, length: usize) -> Result<()> {
        let cannot_pin = SETTINGS.failing_calls.contains_key("cuMemHostRegister_v2");
        require(cannot_pin || self.pinned.hold(address, length), INVALID_VALUE)
    }

    /// Gives how much of the stream's work comes up to and with this.
    pub fn post(&mut self, stream: usize, work: Work) -> Result<u64> {
        let Stream { pending, done, queries } = self.streams.get(stream)?;
        *queries = 0;
        pending.push_back(work);
        let count = *done + pending.len() as u64;
        self.run(stream, count.saturating_sub(MAX_PENDING as u64))?;
        Ok(count)
    }

    pub fn record(&mut self, event: usize, stream: usize) -> Result<()> {
        let count = self.post(stream, Work::Record { event })?;
        *self.events.get(event)? = Event { place: Some((stream, count)), ..Event::default() };
        Ok(())
    }

    pub fn hold_back(&mut self, held: usize, event: usize) -> Result<()> {
        let (stream, count) = self.events.get(event)?.place.ok_or(INVALID_HANDLE)?;
        self.post(held, Work::Await { stream, count }).map(drop)
    }

    pub fn wait_for_event(&mut self, event: usize) -> Result<()> {
        let (stream, count) = self.events.get(event)?.place.ok_or(INVALID_HANDLE)?;
        self.run(stream, count)
    }

    pub fn query(&mut self, event: usize) -> Result<()> {
        self.events.get(event)?.queries += 1;
        if self.events.get(event)?.queries >= setting("queries") {
            self.wait_for_event(event)?;
        }
        self.time(event).map(drop)
    }

    pub fn query_stream(&mut self, stream: usize) -> Result<()> {
        self.streams.get(stream)?.queries += 1;
        if self.streams.get(stream)?.queries >= setting("queries") {
            self.run(stream, u64::MAX)?;
        }
        require(self.streams.get(stream)?.pending.is_empty(), NOT_READY)
    }

    pub fn time(&mut self, event: usize) -> Result<Instant> {
        let &mut Event { place, time, .. } = self.events.get(event)?;
        let (stream, count) = place.ok_or(INVALID_HANDLE)?;
        require(self.streams.get(stream)?.done >= count, NOT_READY)?;
        Ok(time.unwrap())
    }

    /// The newest stream goes first, which is the order that a guest least expects.
    pub fn wait_for_all(&mut self) -> Result<()> {
        self.streams.handles().rev().try_for_each(|stream| self.run(stream, u64::MAX))
    }

    /// Runs a stream until it has done `count` pieces of work, or all that it has.
    pub fn run(&mut self, stream: usize, count: u64) -> Result<()> {
        while self.streams.get(stream)?.done < count
            && let Some(work) = self.streams.get(stream)?.pending.pop_front()
        {
            self.carry_out(work).inspect_err(|&code| self.fault = Some(code))?;
            self.streams.get(stream)?.done += 1;
        }
        Ok(())
    }

    fn carry_out(&mut self, work: Work) -> Result<()> {
        match work {
            // SAFETY: both ranges were checked when the copy was posted.
            Work::Copy { ends, length } => unsafe { self.copy(ends, length)? },
            Work::Fill { to, byte, length } => {
                self.memory.fill(to, length as u64, byte).ok_or(ILLEGAL_ADDRESS)?
            }
            Work::Launch { function, ref arguments, grid, block, shared_bytes } => {
                let program = self.modules.get(function.module).map_err(|_| ILLEGAL_ADDRESS)?;
                if let Some(&code) = SETTINGS.faulting_kernels.get(&function.name) {
                    return Err(code);
                }
                let output = &|text: &[u8]| self.printed.lock().unwrap().extend(text);
                let launch = Launch { grid, block, shared_bytes, arguments, cores: 2, output };
                let outcome = program.launch(&function.kernel, &launch, &self.memory);
                outcome.map_err(|fault| fault.cause.driver_error().0)?;
            }
            Work::Record { event } => self.events.get(event)?.time = Some(Instant::now()),
            Work::Await { stream, count } => self.run(stream, count)?,
        }
        Ok(())
    }
}
