//! The device process: it jails itself, starts one back end, and carries out commands.

mod backend;
mod checker;
mod cpu;
mod crash;
mod cuda;
mod guest_memory;
mod hsa;
mod jail;
mod simulator;
mod unified;

use std::fs::File;

use anyhow::{Context, anyhow, ensure};
use backend::{Backend, Failure, Outcome, Platform};
pub use cpu::memory_bound as cpu_memory_bound;
use guest_memory::Reservation;
use offhost_core::{Dispatch, QueueId, Work};
use serde::Serialize;
use unified::UnifiedMemory;

use crate::channel::{self, Channel, CommandBuffer, Note, Side};
use crate::protocol::{Check, Command, Listed, Location, Start, Started, Task};
use crate::waiting::Spinner;
use crate::{Description, DeviceId, Family, children, descriptors, launches, tracer};

/// Serves the agent whose process id is `parent`. Call it while the process has one thread.
pub fn serve(parent: u32) -> ! {
    let channel = children::bind_to_parent(parent).and_then(|()| {
        crate::jail::close_inherited_files()?;
        Channel::map(descriptors::receive_on_stdin()?)
    });
    let Ok(channel) = channel else { crash::exit() };
    let channel = crash::report_to(channel);

    let buffer = vec![0; size_of::<CommandBuffer>()].try_into().expect("it has that length");
    let mut server = Server {
        channel,
        position: 0,
        buffer,
        length: 0,
        is_streaming: false,
        spinner: Spinner::default(),
    };
    if let Err(Failure::Refused(cause) | Failure::Fatal(cause)) = server.start() {
        crash::end(&format!("{cause:#}"));
    }
    crash::exit()
}

struct Server {
    channel: &'static Channel,
    position: u64,
    buffer: Box<CommandBuffer>,
    /// That of the command in the buffer.
    length: usize,
    /// Whether that command came through the ring, and so while an earlier one was unfinished.
    is_streaming: bool,
    spinner: Spinner,
}

impl Server {
    fn start(&mut self) -> Outcome<()> {
        self.receive();
        let Start { family, task, jail, is_traced } = decode(self.command())?;
        if is_traced {
            tracer::attach()?;
        }
        let reservation = Reservation::new();
        // What the CPU says of itself is in files that the jail hides.
        let cpu = family.is_on_host().then(cpu::describe);
        let gaps = jail::enter(family, &task, jail)?;
        let platform: &'static dyn Platform = match cpu {
            Some(cpu) if family == Family::Sim => {
                Box::leak(Box::new(simulator::Simulator::on(&cpu)))
            }
            Some(cpu) => Box::leak(Box::new(cpu::Processor {
                description: cpu,
                has_reservation: reservation.is_ok(),
            })),
            None if family == Family::Cuda => cuda::Driver::load()?,
            None => hsa::Runtime::load()?,
        };
        let mut devices = match platform.discover() {
            Ok(devices) if devices.is_empty() => {
                return self.refuse_to_start(anyhow!("there is no device").into());
            }
            Ok(devices) => devices,
            Err(failure) => return self.refuse_to_start(failure),
        };
        for device in &mut devices {
            device.description.warnings.extend_from_slice(&gaps);
        }

        let Task::Serve(id, location) = task else {
            return self.reply(Ok(devices)).map(|()| self.complete());
        };
        let position = choose(&devices, id, location)?;
        let mut description = Description { id, ..devices.swap_remove(position).description };
        let backend = match platform.start(position, &mut description, self.channel) {
            Ok(backend) => backend,
            Err(failure) => return self.refuse_to_start(failure),
        };
        let (staging, uses_host_memory) =
            (self.channel.staging_address(), backend.uses_host_memory());
        self.reply(Ok(Started { description, staging, uses_host_memory }))?;
        self.complete();
        self.run(backend, UnifiedMemory::new(reservation))
    }

    /// For a driver that is installed and does not start. The agent adds what may be in its way.
    fn refuse_to_start(&mut self, failure: Failure) -> Outcome<()> {
        self.reply(Err::<(), _>(failure)).map(|()| self.complete())
    }

    fn run(&mut self, mut backend: Box<dyn Backend>, mut unified: UnifiedMemory) -> Outcome<()> {
        loop {
            self.receive();
            self.carry_out(&mut *backend, &mut unified)?;
            self.complete();
        }
    }

    /// The worker does not wait for a command that has no reply, so its failure ends the process.
    #[inline]
    fn carry_out(&self, backend: &mut dyn Backend, unified: &mut UnifiedMemory) -> Outcome<()> {
        match launches::decode(self.command()) {
            Some((queue, dispatch)) => self.launch(backend, queue, dispatch),
            None => self.carry_out_other(backend, unified),
        }
    }

    #[inline]
    fn launch(
        &self,
        backend: &mut dyn Backend,
        queue: QueueId,
        dispatch: Dispatch<'_>,
    ) -> Outcome<()> {
        backend.post(queue, Work::Launch(dispatch)).map(|()| self.channel.count_launch())
    }

    #[inline(never)]
    fn carry_out_other(
        &self,
        backend: &mut dyn Backend,
        unified: &mut UnifiedMemory,
    ) -> Outcome<()> {
        match decode(self.command())? {
            Command::Post(queue, work) => backend.post(queue, work),
            Command::TryLaunch(queue, dispatch) => {
                self.reply(self.launch(backend, queue, dispatch))
            }
            Command::Wait(until) => backend.wait(until),
            Command::Open(settings) => {
                rustix::stdio::dup2_stdout(descriptors::receive_on_stdin()?)?;
                rustix::stdio::dup2_stderr(descriptors::receive_on_stdin()?)?;
                self.reply(backend.open(settings))
            }
            Command::Reserve(length) => self.reply(backend.reserve(length)),
            Command::Release(segment) => self.reply(backend.release(segment)),
            Command::Describe(address, length, name) => backend.describe(address, length, name),
            Command::TakeGuestMemory => {
                self.reply(unified.take(backend, descriptors::receive_on_stdin()?))
            }
            Command::Unify(begin, length, name) => {
                self.reply(unified.unify(backend, begin..begin + length, name))
            }
            Command::UnifyAll(length) => self.reply(unified.unify_all(backend, length)),
            Command::Separate(begin) => self.reply(unified.separate(backend, begin)),
            Command::Compile => {
                self.reply(backend.compile(File::from(descriptors::receive_on_stdin()?)))
            }
            Command::Load(program, format) => {
                let image = File::from(descriptors::receive_on_stdin()?);
                self.reply(
                    backend.load(program, format, image).map(|()| backend.base_address(program)),
                )
            }
            Command::Unload(program) => self.reply(backend.unload(program)),
            Command::Kernel { program, kernel, name, offsets } => {
                self.reply(backend.kernel(program, kernel, name, offsets))
            }
            Command::Global(program, name) => self.reply(backend.global(program, name)),
            Command::Attribute(kernel, number) => self.reply(backend.attribute(kernel, number)),
            Command::Reached(event) => self.reply(backend.reached(event)),
            Command::Elapsed(start, end) => self.reply(backend.elapsed(start, end)),
            Command::StartChecking => self.reply(backend.start_checking()),
            Command::Check(check) => self.check(backend, check),
        }
    }

    fn check(&self, backend: &mut dyn Backend, check: Check) -> Outcome<()> {
        let (checker, memory) = backend.checker().context("the device has no checker")?;
        match check {
            Check::Track { range, tag, is_global } => checker.track(range, tag, is_global),
            Check::Forget(address) => checker.forget(address),
            Check::MarkStale(address, is_changed) => checker.mark_stale(address, &is_changed),
            Check::MarkFetched(address, length) => {
                return self.reply(Ok(checker.fetch(address, length, memory)));
            }
            Check::Computed(address, length) => {
                return self.reply(Ok(checker.computed(address, length)));
            }
            Check::News => {
                let news = checker
                    .news(memory)
                    .into_iter()
                    .map(|it| it.map_places(|code| backend.place_of(code)));
                return self.reply(Ok(Vec::from_iter(news)));
            }
        }
        self.reply(Ok(()))
    }

    #[inline(always)]
    fn receive(&mut self) {
        let Self { channel, position, .. } = *self;
        if !channel.has_command(position) {
            let (doorbell, shares_core) =
                (channel.doorbell(Side::Device), channel.shares_core(Side::Device));
            if self.is_streaming && !shares_core {
                channel.let_client_get_ahead(position);
            }
            self.spinner.wait_or_sleep(doorbell, shares_core, || channel.has_command(position));
        }
        self.is_streaming = channel.mailed_bytes() == 0;
        self.length = channel.read_command(position, &mut self.buffer);
    }

    #[inline]
    fn command(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    #[inline]
    fn complete(&mut self) {
        self.position += channel::slots_for(self.length);
        self.channel.complete(self.position);
    }

    fn reply(&self, outcome: Outcome<impl Serialize>) -> Outcome<()> {
        let reply = match outcome {
            Ok(value) => Ok(value),
            Err(Failure::Refused(cause)) => Err(format!("{:.8000}", format!("{cause:#}"))),
            Err(fatal) => return Err(fatal),
        };
        self.channel.write_note(Note::Reply, &postcard::to_stdvec(&reply)?);
        Ok(())
    }
}

/// The position of the granted device among those that this process can see.
fn choose(devices: &[Listed], id: DeviceId, location: Option<Location>) -> anyhow::Result<usize> {
    let Some(Location { identity, node }) = location else {
        let (position, count) = (usize::from(id.ordinal), devices.len());
        ensure!(position < count, "the driver has {count} devices, numbered from 0");
        return Ok(position);
    };
    let is_granted =
        |device: &Listed| device.location.as_ref().is_some_and(|it| it.identity == identity);
    let position = devices.iter().position(is_granted);
    position.with_context(|| format!("the driver no longer finds {identity} at {}", node.display()))
}

#[inline]
fn decode<'a, T: serde::Deserialize<'a>>(command: &'a [u8]) -> Outcome<T> {
    postcard::from_bytes(command)
        .map_err(|_| Failure::Fatal(anyhow!("a kernel has overwritten the command ring")))
}
