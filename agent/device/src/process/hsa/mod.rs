//! The HSA back end, for AMD GPUs. Copies go through the channel's pinned staging.

mod faults;
mod gpu;
#[cfg(test)]
mod headers;
mod lane;
mod program;
mod queues;
mod ring;
mod runtime;
mod signals;
mod sys;

use std::fs::File;

use anyhow::Context;
use foldhash::HashMap;
use gpu::Gpu;
use offhost_abi::DeviceAddress;
use offhost_core::{EventId, KernelId, KernelLimits, ProgramId, QueueId, Until, Work};
use offhost_image::Format;
use program::{Kernel, Program};
use queues::Queues;
use runtime::{HostMemory, Place, Runtime};

use super::backend::{Backend, Failure, Outcome, read_image};
use crate::channel::{Channel, STAGING_BYTES};
use crate::protocol::Open;
use crate::{Description, DeviceId, Family};

/// A fill starts from so many bytes of its value.
const PATTERN_BYTES: usize = 4096;

pub fn list() -> Outcome<Vec<Description>> {
    let runtime = Runtime::start()?;
    let describe = |(agent, ordinal)| {
        Gpu::new(runtime, agent)?.describe(DeviceId { family: Family::Hsa, ordinal })
    };
    gpu::agents(runtime, sys::DEVICE_TYPE_GPU)?.into_iter().zip(0..).map(describe).collect()
}

pub struct Hsa {
    gpu: Gpu,
    channel: &'static Channel,
    /// Where the GPU has the channel's staging.
    pinned_staging: u64,
    /// A pattern for each value of a byte, from the first fill on.
    patterns: Option<HostMemory>,
    max_block_threads: u32,
    max_shared_bytes: u32,
    programs: HashMap<ProgramId, Program>,
    kernels: HashMap<KernelId, Kernel>,
    queues: Queues,
}

impl Hsa {
    pub fn start(id: DeviceId, channel: &'static Channel) -> Outcome<(Description, Self)> {
        let runtime = Runtime::start()?;
        let agents = gpu::agents(runtime, sys::DEVICE_TYPE_GPU)?;
        let agent = *agents.get(usize::from(id.ordinal)).with_context(|| {
            format!("the ROCm runtime has {} devices, numbered from 0", agents.len())
        })?;
        let gpu = Gpu::new(runtime, agent)?;
        let description = gpu.describe(id)?;
        let pinned_staging = runtime.pin(channel.staging_address(), STAGING_BYTES, agent).map_err(
            |(Failure::Refused(cause) | Failure::Fatal(cause))| {
                cause.context("no memory can be pinned for copies")
            },
        )?;
        let device = Self {
            gpu,
            channel,
            pinned_staging,
            patterns: None,
            max_block_threads: description.max_block_threads,
            max_shared_bytes: description.max_shared_bytes,
            programs: HashMap::default(),
            kernels: HashMap::default(),
            queues: Queues::new(gpu)?,
        };
        Ok((description, device))
    }

    /// Addresses are unified, so no device memory has an address that staging has.
    fn place(&self, address: u64) -> Place {
        match address.wrapping_sub(self.channel.staging_address()) {
            offset if offset < STAGING_BYTES as u64 => {
                Place(self.gpu.host, self.pinned_staging + offset)
            }
            _ => Place(self.gpu.agent, address),
        }
    }

    fn pattern(&mut self, byte: u8) -> Outcome<Place> {
        let patterns = match self.patterns.take() {
            Some(patterns) => patterns,
            None => {
                let patterns = self.gpu.allocate_on_host(256 * PATTERN_BYTES)?;
                for value in 0..=u8::MAX {
                    patterns.write(usize::from(value) * PATTERN_BYTES, &[value; PATTERN_BYTES]);
                }
                patterns
            }
        };
        let address = self.patterns.insert(patterns).address(usize::from(byte) * PATTERN_BYTES);
        Ok(Place(self.gpu.host, address))
    }

    /// The runtime's own fill takes whole words, blocks, and knows no order. So this copies a
    /// pattern to the start of the range, and doubles it there.
    fn fill(&mut self, queue: QueueId, start: u64, byte: u8, length: u64) -> Outcome<()> {
        let (pattern, mut filled) = (self.pattern(byte)?, length.min(PATTERN_BYTES as u64));
        self.queues.copy(queue, [self.place(start), pattern], filled)?;
        while filled < length {
            let more = filled.min(length - filled);
            self.queues.copy(queue, [self.place(start + filled), self.place(start)], more)?;
            filled += more;
        }
        Ok(())
    }
}

impl Backend for Hsa {
    fn open(&mut self, settings: Open) -> Outcome<Option<DeviceAddress>> {
        self.queues.timesheet = settings.time_kernels.then_some(self.channel);
        Ok(None)
    }

    fn reserve(&mut self, length: u64) -> Outcome<DeviceAddress> {
        self.gpu.allocate(length as usize)
    }

    fn release(&mut self, segment: DeviceAddress) -> Outcome<()> {
        self.gpu.runtime.free(segment)
    }

    fn load(&mut self, program: ProgramId, _format: Format, image: File) -> Outcome<()> {
        self.programs.insert(program, Program::load(&self.gpu, &read_image(image)?)?);
        Ok(())
    }

    fn unload(&mut self, program: ProgramId) -> Outcome<()> {
        self.programs.remove(&program);
        Ok(())
    }

    fn kernel(
        &mut self,
        program: ProgramId,
        id: KernelId,
        name: &str,
        _offsets: Option<Vec<u32>>,
    ) -> Outcome<KernelLimits> {
        let kernel = self.programs[&program].kernel(name)?;
        let limits = KernelLimits {
            block_threads: self.max_block_threads.min(kernel.metadata.max_block_threads),
            // A packet gives its grid in threads, not in blocks.
            axis_threads: u32::MAX.into(),
            shared_bytes: self.max_shared_bytes.saturating_sub(kernel.static_shared_bytes),
        };
        self.kernels.insert(id, kernel);
        Ok(limits)
    }

    fn global(&mut self, program: ProgramId, name: &str) -> Outcome<DeviceAddress> {
        self.programs[&program].global(name)
    }

    fn post(&mut self, queue: QueueId, work: Work<'_>) -> Outcome<()> {
        match work {
            Work::Launch(dispatch) => {
                self.queues.launch(queue, &self.kernels[&dispatch.kernel], &dispatch)
            }
            Work::Copy { destination, source, length } => {
                self.queues.copy(queue, [self.place(destination), self.place(source)], length)
            }
            Work::Fill { destination, byte, length } => self.fill(queue, destination, byte, length),
            Work::Record(event) => self.queues.record(queue, event),
            Work::Await(event) => self.queues.hold_back(queue, event),
        }
    }

    fn wait(&mut self, until: Until) -> Outcome<()> {
        self.queues.wait(until)
    }

    fn reached(&mut self, event: EventId) -> Outcome<bool> {
        self.queues.reached(event)
    }

    fn elapsed(&mut self, start: EventId, end: EventId) -> Outcome<u64> {
        self.queues.elapsed(start, end)
    }
}
