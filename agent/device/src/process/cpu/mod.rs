//! The CPU back end. It executes each command as it arrives, so all queues share one order.

mod checked;
mod machine;
mod native;
mod pool;

use std::fs::File;
use std::time::Instant;

use anyhow::Context;
use checked::{OwnMemory, SpacedBlocks};
use foldhash::HashMap;
pub use machine::describe;
use native::{Function, Grid, Library};
use offhost_abi::DeviceAddress;
use offhost_core::{Dispatch, EventId, KernelId, KernelLimits, ProgramId, QueueId, Until, Work};
use offhost_image::{ACCESS_HOOKS, Format, THREAD_POOL};
use rustix::process::Resource;

use super::backend::{Backend, GuestAccess, Outcome, Platform, Reach};
use super::checker::{Checker, Peek};
use crate::channel::Channel;
use crate::protocol::{GUEST_ADDRESSES, Listed, Open};
use crate::shared::SharedMemory;
use crate::{Description, children, descriptors};

/// Address space that the process may use beyond the arena, for code, globals and kernels' own
/// allocations.
const SPARE_BYTES: u64 = 1 << 30;

/// The most memory that the process may take, apart from the guest's.
pub fn memory_bound(arena_bytes: u64, cores: u32) -> u64 {
    // An image may link an OpenMP runtime, which starts a second thread for each core.
    let stacks = 2 * u64::from(cores) * pool::STACK_BYTES as u64;
    arena_bytes + stacks + SPARE_BYTES
}

/// The machine's one CPU device.
pub struct Processor {
    pub description: Description,
    /// Whether the process holds [`GUEST_ADDRESSES`], which count as address space in use.
    pub has_reservation: bool,
}

impl Platform for Processor {
    fn discover(&'static self) -> Outcome<Vec<Listed>> {
        Ok(vec![Listed { description: self.description.clone(), location: None }])
    }

    fn start(
        &'static self,
        _position: usize,
        _description: &mut Description,
        channel: &'static Channel,
    ) -> Outcome<Box<dyn Backend>> {
        Ok(Box::new(Cpu::new(channel, self.has_reservation)))
    }
}

#[derive(Clone, Copy)]
enum Kernel {
    /// A kernel that was written with `offhost_kernel.h`. It is called once for each range of
    /// blocks.
    Blocks(Function),
    /// Any other function. It is called once, with each argument in a 64-bit word.
    Plain(Function),
}

struct Cpu {
    channel: &'static Channel,
    has_reservation: bool,
    arena: Option<SharedMemory>,
    /// Under analysis, these take the arena's place.
    checked: Option<(Checker, SpacedBlocks)>,
    programs: HashMap<ProgramId, Library>,
    /// Indexed by [`KernelId`]. The worker hands out small ids.
    kernels: Vec<Kernel>,
    times_kernels: bool,
    /// Reused between launches, so that a launch of one block does not allocate.
    grid: Grid,
}

impl Cpu {
    fn new(channel: &'static Channel, has_reservation: bool) -> Self {
        Self {
            channel,
            has_reservation,
            arena: None,
            checked: None,
            programs: HashMap::default(),
            kernels: Vec::new(),
            times_kernels: false,
            grid: Grid::default(),
        }
    }

    #[inline]
    fn launch(&mut self, dispatch: Dispatch<'_>) {
        let start = self.times_kernels.then(Instant::now);
        let mut run = || match self.kernels[dispatch.kernel as usize] {
            Kernel::Plain(function) => function.call_with_words(dispatch.arguments),
            Kernel::Blocks(function) => {
                self.grid.prepare(function, dispatch);
                pool::run(&self.grid);
            }
        };
        match &self.checked {
            Some((checker, _)) => checked::with_checker(checker, run),
            None => run(),
        }
        if let Some(start) = start {
            self.channel.add_kernel_time(dispatch.kernel, start.elapsed().as_nanos() as u64);
        }
    }
}

extern "C" fn run_for_image(function: Function, count: u32) {
    if count > 0 {
        pool::run(&Grid::of_numbers(function, count));
    }
}

impl GuestAccess for Cpu {
    fn reach(&mut self) -> Outcome<Reach> {
        Ok(Reach::Direct)
    }
}

impl Backend for Cpu {
    fn open(&mut self, settings: Open) -> Outcome<()> {
        let arena =
            SharedMemory::map(descriptors::receive_on_stdin()?).context("no memory for it")?;
        let arena = self.arena.insert(arena);
        let reserved = if self.has_reservation { GUEST_ADDRESSES.end } else { 0 };
        children::limit(Resource::As, reserved + memory_bound(arena.len() as u64, settings.cores))?;
        self.times_kernels = settings.time_kernels;
        pool::create(settings.cores as usize, self.channel);
        Ok(())
    }

    fn start_checking(&mut self) -> Outcome<()> {
        (self.arena, self.checked) = (None, Some(Default::default()));
        Ok(())
    }

    fn checker(&mut self) -> Option<(&mut Checker, &dyn Peek)> {
        self.checked.as_mut().map(|(checker, _)| (checker, &OwnMemory as _))
    }

    /// Except under analysis, the core asks for the whole quota as its one segment.
    fn reserve(&mut self, length: u64) -> Outcome<DeviceAddress> {
        match &mut self.checked {
            Some((_, blocks)) => Ok(blocks.allocate(length)?),
            None => Ok(self.arena.as_ref().context("the device is not open")?.address(0)),
        }
    }

    /// The arena's pages stay mapped, because touching a new page costs several times a copy.
    fn release(&mut self, segment: DeviceAddress) -> Outcome<()> {
        Ok(self.checked.iter_mut().try_for_each(|(_, blocks)| blocks.free(segment))?)
    }

    #[allow(unsafe_code)]
    fn load(&mut self, program: ProgramId, _format: Format, image: File) -> Outcome<()> {
        let library = Library::load(image)?;
        if let Some(hooks) = self.checked.as_ref().and_then(|_| library.address(ACCESS_HOOKS).ok())
        {
            // SAFETY: that is the variable's address.
            unsafe { checked::install_hooks(hooks) };
        }
        if let Ok(variable) = library.address(THREAD_POOL) {
            // SAFETY: that is the variable's address.
            unsafe { native::lend_pool(variable, run_for_image) };
        }
        self.programs.insert(program, library);
        Ok(())
    }

    fn base_address(&self, program: ProgramId) -> u64 {
        self.programs[&program].base_address()
    }

    fn unload(&mut self, program: ProgramId) -> Outcome<()> {
        self.programs.remove(&program);
        Ok(())
    }

    #[allow(unsafe_code)]
    fn kernel(
        &mut self,
        program: ProgramId,
        kernel: KernelId,
        name: &str,
        offsets: Option<Vec<u32>>,
    ) -> Outcome<KernelLimits> {
        let address = self.programs[&program].address(name)?;
        // SAFETY: the worker has found `name` among the image's functions, and it launches no
        // kernel of a program that it has unloaded.
        let function = unsafe { Function::at(address) };
        let convention = if offsets.is_some() { Kernel::Blocks } else { Kernel::Plain };
        self.kernels.resize(self.kernels.len().max(kernel as usize + 1), convention(function));
        self.kernels[kernel as usize] = convention(function);
        Ok(machine::LIMITS)
    }

    fn global(&mut self, program: ProgramId, name: &str) -> Outcome<DeviceAddress> {
        Ok(self.programs[&program].address(name)?)
    }

    #[inline]
    #[allow(unsafe_code)]
    fn post(&mut self, _queue: QueueId, work: Work<'_>) -> Outcome<()> {
        self.checked.iter_mut().for_each(|(checker, _)| checker.post(&work));
        match work {
            Work::Launch(dispatch) => self.launch(dispatch),
            // SAFETY: the worker has checked that each range lies in device memory, in staging, in
            // unified memory or in a loaded image's global. This process holds no reference into
            // any of those.
            Work::Copy { destination, source, length } => unsafe {
                native::copy(destination, source, length)
            },
            // SAFETY: as for a copy.
            Work::Fill { destination, byte, length } => unsafe {
                native::fill(destination, byte, length)
            },
            Work::Record(event) => self.channel.record_event(event),
            Work::Await(_) => {}
        }
        Ok(())
    }

    fn wait(&mut self, _until: Until) -> Outcome<()> {
        Ok(())
    }

    fn reached(&mut self, event: EventId) -> Outcome<bool> {
        Ok(self.channel.event_time(event).is_some())
    }

    fn elapsed(&mut self, start: EventId, end: EventId) -> Outcome<u64> {
        Ok(self.channel.time_between(start, end))
    }
}
