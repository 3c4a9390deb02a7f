//! The core's `Device`, carried out by another process.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::time::Duration;

use offhost_abi::{DeviceAddress, Status};
use offhost_core::{
    Device, Dispatch, Error, EventId, KernelId, KernelLimits, Nanoseconds, ProgramId, Progress,
    Properties, QueueId, Result, Until, Work,
};
use offhost_image::{Format, Signature};
use rustix::fs::{MemfdFlags, SealFlags};

use super::Settings;
use super::arena::Arena;
use super::kernels::{KernelTotals, Kernels};
use super::link::Link;
use super::timeline::Timeline;
use super::timer::CopyTimer;
use super::transfer::Staging;
use crate::Family;
use crate::protocol::{Command, Open, Started};
use crate::shared::SharedMemory;

/// A driver's allocations are slow, so a GPU's memory is taken in segments of at least this size.
const GPU_SEGMENT_BYTES: u64 = 32 << 20;
/// Both vendors' drivers hand out device memory in pages of this size.
const GPU_PAGE_BYTES: u64 = 2 << 20;
/// The host memory that a GPU's process may take. Compiling a large PTX file needs gigabytes.
const GPU_HOST_BYTES: u64 = 4 << 30;
/// What the simulator may take for decoded code, registers, stacks and its heap.
const SIMULATOR_HOST_BYTES: u64 = 2 << 30;
const MAX_DESCRIBED_NAME_BYTES: usize = 256;

/// A device that one run has open. Dropping it kills its process.
pub struct Remote {
    pub(super) link: Link,
    pub(super) arena: Option<Arena>,
    pub(super) staging: Staging,
    pub(super) timer: CopyTimer,
    properties: Properties,
    /// Whether work has finished once its command has been carried out. A GPU has only queued it.
    works_in_order: bool,
    /// The simulator must be told of waits even so, since it prints then as a GPU's driver does.
    prints_at_waits: bool,
    /// NVIDIA's driver judges a launch as it takes it. Other devices take any that the core allows.
    may_refuse_launches: bool,
    timeline: Timeline,
    kernels: Kernels,
}

impl Remote {
    pub(super) fn open(mut link: Link, started: Started, settings: Settings<'_>) -> Result<Self> {
        let unavailable = |cause: &dyn std::fmt::Display| error!(DeviceUnavailable, "{cause}");
        let architecture = started.description.instruction_set().map_err(|e| unavailable(&e))?;
        let family = started.description.id.family;
        let is_cpu = family == Family::Cpu;
        link.watch = settings.watch;
        for stream in settings.output {
            link.send_file(stream)?;
        }
        let mut memory = None;
        if family.is_on_host() {
            link.child.confine(settings.cores as usize).map_err(|e| unavailable(&e))?;
        }
        if is_cpu {
            let arena = SharedMemory::create("offhost-arena", settings.memory_bytes as usize);
            let (arena, file) =
                arena.map_err(|e| unavailable(&format!("no memory for it: {e}")))?;
            link.send_file(file.as_fd())?;
            memory = Some(arena);
        } else {
            let device_bytes = if started.uses_host_memory { settings.memory_bytes } else { 0 };
            let own_bytes =
                if family == Family::Sim { SIMULATOR_HOST_BYTES } else { GPU_HOST_BYTES };
            link.child.bound_host_memory(own_bytes + device_bytes).map_err(|e| unavailable(&e))?;
        }
        let open = Open { cores: settings.cores, time_kernels: settings.time_kernels };
        let base: Option<u64> = link.request(&Command::Open(open), Status::DeviceUnavailable)?;

        let segment_bytes = match is_cpu {
            true => settings.memory_bytes,
            // A segment counts whole, so one that is nearly empty must not take much of the quota.
            false => GPU_SEGMENT_BYTES.min(settings.memory_bytes / 32),
        };
        Ok(Self {
            link,
            arena: memory
                .zip(base)
                .map(|(memory, base)| Arena::new(memory, base, open.cores as usize)),
            staging: Staging::new(started.staging),
            timer: CopyTimer::new(settings.time_copies),
            properties: Properties {
                architecture,
                segment_bytes,
                gpu_page_bytes: (!is_cpu).then_some(GPU_PAGE_BYTES),
                checks_accesses: family == Family::Sim,
            },
            works_in_order: family.is_on_host(),
            prints_at_waits: family == Family::Sim,
            may_refuse_launches: family == Family::Cuda,
            timeline: Timeline::default(),
            kernels: Kernels::new(&settings.budget),
        })
    }

    /// Why the device was lost, if a call has found that it was.
    pub fn loss(&self) -> Option<&Error> {
        self.link.loss()
    }

    /// The CPU time of all its process's threads, unless that process is gone.
    pub fn cpu_time(&self) -> Option<Duration> {
        self.link.child.cpu_time()
    }

    /// Ends the process at once, with whatever it is doing.
    pub fn close(mut self) -> Closed {
        let _ = self.link.check_process();
        self.link.child.kill();
        let completed = self.link.completed();
        let running: Vec<_> = match self.timeline.settled() {
            _ if self.works_in_order => self.kernels.at(completed).into_iter().collect(),
            Some(settled) => self.kernels.after(settled).collect(),
            None => Vec::new(),
        };
        Closed {
            loss: self.link.loss().cloned(),
            running: running.into_iter().map(str::to_owned).collect(),
            kernels: self.kernels.into_totals(&self.link.channel),
        }
    }

    fn send_image(&mut self, image: &[u8]) -> Result<()> {
        let file = sealed_file(image)
            .map_err(|error| error!(OutOfMemory, "no room to pass the image on: {error}"))?;
        self.link.send_file(file.as_fd())
    }

    /// The core has let go of the thing already, so a driver that keeps it loses the device.
    fn give_back(&mut self, command: &Command<'_>, what: &str) -> Result<()> {
        let outcome = self.link.request(command, Status::InUse);
        outcome.map_err(|error| self.link.lose(&format!("the driver refuses to {what}: {error}")))
    }

    /// Posts a launch, and waits until the driver has taken it. A driver refuses a launch for its
    /// kernel and shape, so later launches like this one need not wait.
    #[cold]
    fn try_launch(&mut self, queue: QueueId, dispatch: &Dispatch<'_>) -> Result<u64> {
        self.link.request::<()>(&Command::TryLaunch(queue, *dispatch), Status::InvalidArgument)?;
        self.kernels.accept(dispatch);
        Ok(self.link.posted())
    }

    /// Whether a device that works in order has got this far.
    #[inline]
    pub(super) fn has_caught_up(&mut self, until: Until) -> bool {
        self.timeline.position(until) <= self.link.completed()
    }
}

/// What is known of a device once its process has ended.
pub struct Closed {
    /// Why it was lost, if it was.
    pub loss: Option<Error>,
    /// The kernel that was running; on a GPU, all that were not known to have finished.
    pub running: Vec<String>,
    /// All that was launched on it.
    pub kernels: KernelTotals,
}

impl Device for Remote {
    fn properties(&self) -> Properties {
        self.properties
    }

    fn reserve(&mut self, length: u64) -> Result<DeviceAddress> {
        match &self.arena {
            // The first segment takes the whole quota, so there is never a second.
            Some(arena) => Ok(arena.base),
            None => self.link.request(&Command::Reserve(length), Status::OutOfMemory),
        }
    }

    fn release(&mut self, segment: DeviceAddress) -> Result<()> {
        match self.arena {
            Some(_) => Ok(()),
            None => self.give_back(&Command::Release(segment), "free memory"),
        }
    }

    fn describe(&mut self, address: DeviceAddress, length: u64, name: &str) -> Result<()> {
        let name = &name[..name.floor_char_boundary(MAX_DESCRIBED_NAME_BYTES)];
        self.link.post(&Command::Describe(address, length, name)).map(drop)
    }

    #[inline]
    fn upload(
        &mut self,
        queue: QueueId,
        destination: DeviceAddress,
        bytes: &[u8],
    ) -> Result<Nanoseconds> {
        self.copy_in(queue, destination, bytes)
    }

    #[inline]
    fn download(
        &mut self,
        queue: QueueId,
        source: DeviceAddress,
        bytes: &mut [u8],
    ) -> Result<Nanoseconds> {
        self.copy_out(queue, source, bytes)
    }

    fn compile(&mut self, ptx: &[u8]) -> Result<u64> {
        self.send_image(ptx)?;
        self.link.request(&Command::Compile, Status::InvalidImage)
    }

    fn load(&mut self, program: ProgramId, format: Format, image: &[u8]) -> Result<()> {
        self.send_image(image)?;
        self.link.request(&Command::Load(program, format), Status::InvalidImage)
    }

    fn unload(&mut self, program: ProgramId) -> Result<()> {
        self.give_back(&Command::Unload(program), "unload an image")?;
        self.kernels.unload(program, &self.link.channel);
        Ok(())
    }

    fn kernel(
        &mut self,
        program: ProgramId,
        kernel: KernelId,
        name: &str,
        signature: Option<&Signature>,
    ) -> Result<KernelLimits> {
        let offsets = signature.map(|s| s.parameters().iter().map(|p| p.offset).collect());
        let command = Command::Kernel { program, kernel, name, offsets };
        let limits = self.link.request(&command, Status::NotFound)?;
        self.kernels.add(program, kernel, offhost_image::demangle(name).as_deref().unwrap_or(name));
        Ok(limits)
    }

    fn global(&mut self, program: ProgramId, name: &str) -> Result<DeviceAddress> {
        self.link.request(&Command::Global(program, name), Status::NotFound)
    }

    fn attribute(&mut self, kernel: Option<KernelId>, number: u32) -> Result<u32> {
        self.link.request(&Command::Attribute(kernel, number), Status::NotFound)
    }

    #[inline(always)]
    fn post(&mut self, queue: QueueId, work: Work<'_>) -> Result<()> {
        let before = self.link.posted();
        let after = match &work {
            Work::Launch(dispatch)
                if !self.may_refuse_launches || self.kernels.was_accepted(dispatch) =>
            {
                self.link.post_launch(queue, dispatch)
            }
            Work::Launch(dispatch) => self.try_launch(queue, dispatch),
            _ => self.link.post(&Command::Post(queue, work)),
        }?;
        self.timeline.add(queue, before, after);
        match work {
            Work::Launch(dispatch) => self.kernels.launched(dispatch.kernel, before, after),
            Work::Record(event) => self.timeline.add_event(event, queue, after),
            Work::Copy { .. } | Work::Fill { .. } | Work::Await(_) => {}
        }
        Ok(())
    }

    #[inline]
    fn wait(&mut self, until: Until) -> Result<()> {
        let is_silent = !self.prints_at_waits || matches!(until, Until::Event(_));
        if self.works_in_order && is_silent {
            return self.link.wait_for(self.timeline.position(until));
        }
        if !self.timeline.has_passed(until) {
            let position = self.link.post(&Command::Wait(until))?;
            self.link.wait_for(position)?;
            self.timeline.pass(until);
        }
        Ok(())
    }

    #[inline]
    fn progress(&mut self) -> Progress {
        let posted = self.link.posted();
        let finished = match self.works_in_order {
            true => self.link.completed(),
            false => self.timeline.settled().unwrap_or(posted),
        };
        Progress { posted, finished }
    }

    fn reached(&mut self, event: EventId) -> Result<bool> {
        let reached = match self.works_in_order {
            true => self.has_caught_up(Until::Event(event)),
            false if self.timeline.has_passed(Until::Event(event)) => true,
            false => self.link.request(&Command::Reached(event), Status::InvalidArgument)?,
        };
        match reached {
            true => self.timeline.pass(Until::Event(event)),
            // A guest that polls must learn of a crash too.
            false => self.link.check()?,
        }
        Ok(reached)
    }

    fn elapsed(&mut self, start: EventId, end: EventId) -> Result<u64> {
        self.link.request(&Command::Elapsed(start, end), Status::InvalidArgument)
    }
}

fn sealed_file(bytes: &[u8]) -> std::io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(rustix::fs::memfd_create("offhost-image", flags)?);
    file.write_all(bytes)?;
    let seals = SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE | SealFlags::SEAL;
    rustix::fs::fcntl_add_seals(&file, seals)?;
    Ok(file)
}
