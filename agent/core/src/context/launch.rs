//! Checks a launch against its kernel, packs the arguments, and runs it inside its map list.

use offhost_abi::{Argument, ArgumentKind, Handle, Launch, LaunchFlags, MapItem, Status, limits};
use offhost_image::Parameter;

use super::mapping::mapped;
use super::symbols::Kernel;
use super::{Context, accuser};
use crate::allocator::{Block, WIDE_GRAIN};
use crate::findings::Probe;
use crate::handles::slot;
use crate::table::EntryId;
use crate::{
    Caller, Device, Direction, Dispatch, Error, Event, GuestMemory, QueueId, Result, Sink, Until,
    Work,
};

/// CUDA's bounds. They hold on every device, so that what runs on one runs on all.
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];

const POINTER_BYTES: u32 = 8;

/// A launch record, with the arrays that it points to.
#[derive(Clone, Copy)]
pub struct LaunchRequest<'a> {
    /// The record.
    pub launch: &'a Launch,
    /// Its arguments.
    pub arguments: &'a [Argument],
    /// Its map list.
    pub items: &'a [MapItem],
}

/// A kernel's arguments as the device wants them, and the addresses that are yet to be filled in.
#[derive(Default)]
pub struct Packer {
    bytes: Vec<u8>,
    /// Each offset that takes an item's translated base, with the item's position.
    translations: Vec<(usize, usize)>,
    /// Each offset that takes the address of a private copy, with its argument.
    privates: Vec<(usize, Argument)>,
    private_blocks: Vec<Block>,
    /// The mapping of each item.
    mappings: Vec<Option<EntryId>>,
}

impl Packer {
    #[inline(always)]
    fn pack(
        &mut self,
        memory: &GuestMemory<'_>,
        (name, kernel): (&str, &Kernel),
        request: LaunchRequest<'_>,
    ) -> Result<()> {
        let given = request.arguments.len();
        let size = match &kernel.signature {
            Some(signature) => {
                let wanted = signature.parameters().len();
                require!(
                    given == wanted,
                    InvalidArgument,
                    "kernel `{name}` takes {wanted} arguments, but got {given}"
                );
                signature.packed_size() as usize
            }
            None => {
                let limit = limits::UNLISTED_ARGUMENTS;
                require!(
                    given <= limit,
                    LimitExceeded,
                    "kernel `{name}` may get {limit} arguments"
                );
                given * POINTER_BYTES as usize
            }
        };
        self.bytes.clear();
        self.bytes.resize(size, 0);
        self.translations.clear();
        self.privates.clear();

        for (index, argument) in request.arguments.iter().enumerate() {
            let Some(kind) = ArgumentKind::from_raw(argument.kind) else {
                let kind = argument.kind;
                return Err(error!(
                    InvalidArgument,
                    "argument {index} has the unknown kind {kind}"
                ));
            };
            let has =
                if kind == ArgumentKind::Value { argument.length } else { POINTER_BYTES.into() };
            let Parameter { offset, size } = match &kernel.signature {
                Some(signature) => signature.parameters()[index],
                // A word takes any value that fits in it.
                None => Parameter {
                    offset: index as u32 * POINTER_BYTES,
                    size: has.clamp(1, POINTER_BYTES.into()) as u32,
                },
            };
            require!(
                has == u64::from(size),
                InvalidArgument,
                "argument {index} of kernel `{name}` has {has} bytes, but its parameter has {size}"
            );
            self.place(memory, offset as usize, kind, argument, request.items)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn place(
        &mut self,
        memory: &GuestMemory<'_>,
        offset: usize,
        kind: ArgumentKind,
        argument: &Argument,
        items: &[MapItem],
    ) -> Result<()> {
        let &Argument { value, length, .. } = argument;
        match kind {
            ArgumentKind::Value => self.put(offset, memory.read(value, length, "an argument")?),
            ArgumentKind::Address => self.put(offset, &value.to_le_bytes()),
            ArgumentKind::Item => {
                require!(
                    value < items.len() as u64,
                    InvalidArgument,
                    "an argument names item {value}, but the launch has {} items",
                    items.len()
                );
                self.translations.push((offset, value as usize));
            }
            ArgumentKind::Private => {
                if !memory.range(value, length, "a private argument")?.is_empty() {
                    self.privates.push((offset, *argument));
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn put(&mut self, offset: usize, bytes: &[u8]) {
        self.bytes[offset..offset + bytes.len()].copy_from_slice(bytes);
    }
}

impl<D: Device> Context<D> {
    /// Enters the request's list, posts its kernel, and exits the list.
    pub fn launch(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: Handle,
        request: LaunchRequest<'_>,
    ) -> Result<()> {
        let queue = self.queue(queue)?;
        let (facts, kernel) = self.programs.kernel(request.launch.kernel)?;
        let kernel = (&*facts.name, kernel);
        check_shape(kernel, request.launch)?;
        self.arguments.pack(&caller.memory, kernel, request)?;
        let Launch { kernel: symbol, grid, block, .. } = *request.launch;
        let more_stack_bytes = match kernel.1.limits.stacks {
            Some(_) => self.charge_for_stacks(symbol, grid, block)?,
            None => 0,
        };

        let result = self.launch_packed(caller, queue, request);
        for block in self.arguments.private_blocks.drain(..) {
            self.allocator.free(&mut self.device, block);
        }
        if result.is_err() {
            self.allocator.refund(more_stack_bytes);
            self.stack_bytes -= more_stack_bytes;
        }
        result
    }

    /// Counts what the driver will allocate for the stacks of a launch, beyond those that it has
    /// kept from earlier ones, and gives that amount.
    #[cold]
    pub(super) fn charge_for_stacks(
        &mut self,
        symbol: Handle,
        grid: [u32; 3],
        block: [u32; 3],
    ) -> Result<u64> {
        let (facts, kernel) = self.programs.kernel(symbol)?;
        let needed = kernel.limits.stacks.map_or(0, |stacks| stacks.bytes(grid, block));
        let more = needed.saturating_sub(self.stack_bytes);
        self.allocator.charge(&mut self.device, more).map_err(|error| {
            error.within(format_args!(
                "cannot give stacks to the threads of kernel `{}`",
                facts.name
            ))
        })?;
        self.stack_bytes += more;
        Ok(more)
    }

    fn launch_packed(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: QueueId,
        LaunchRequest { launch, items, arguments }: LaunchRequest<'_>,
    ) -> Result<()> {
        if self.spans.is_some() {
            self.make_room_for_span(caller.sink)?;
        }
        for (_, argument) in &self.arguments.privates {
            let block = self.allocator.allocate(&mut self.device, argument.length, WIDE_GRAIN)?;
            self.arguments.private_blocks.push(block);
        }
        if !items.is_empty() {
            self.enter_list(caller, queue, items)?;
            self.translate_bases(items);
        }
        self.copy_privates(caller, queue)?;
        if self.contents.is_some() {
            self.check_freshness(caller, !items.is_empty(), arguments)?;
        }
        self.prepare_for_work(queue)?;
        let span_end = match self.spans {
            Some(_) => {
                self.open_span(caller.sink, self.programs.kernel(launch.kernel)?.0.clone(), queue)?
            }
            None => None,
        };

        let dispatch = Dispatch {
            kernel: slot(launch.kernel),
            grid: launch.grid,
            block: launch.block,
            shared_bytes: launch.shared_bytes,
            arguments: &self.arguments.bytes,
        };
        if let Err(error) = self.device.post(queue, Work::Launch(dispatch)) {
            return Err(self.withdraw_launch(caller, launch, items, error));
        }
        if let Some(event) = span_end {
            self.device.post(queue, Work::Record(event))?;
        }
        let (facts, _) = self.programs.kernel(launch.kernel)?;
        facts.launches.add(1);
        caller.sink.record(self.number, Event::Launched(&facts.name));
        self.note_work();

        // Waiting before the exit lets the blocks that it frees be reused at once.
        if launch.flags.contains(LaunchFlags::WAIT) {
            self.device.wait(Until::Queue(queue))?;
        }
        if !items.is_empty() && !launch.flags.contains(LaunchFlags::STAY_MAPPED) {
            self.exit_list(caller, queue, items)?;
        }
        Ok(())
    }

    /// Undoes the steps before a launch that the device has refused, and names the kernel.
    #[cold]
    fn withdraw_launch(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        launch: &Launch,
        items: &[MapItem],
        error: Error,
    ) -> Error {
        if error.status() == Status::DeviceLost {
            return error;
        }
        self.forget_open_span();
        if !items.is_empty() {
            self.withdraw_list(caller);
        }
        let name = self.programs.kernel(launch.kernel).map_or("", |(facts, _)| &facts.name);
        let Launch { grid, block, .. } = launch;
        error.within(format_args!(
            "the driver refuses to launch kernel `{name}` with {grid:?} blocks of {block:?} threads"
        ))
    }

    /// Looks for bytes that the guest has changed in the mappings that a launch can reach.
    #[cold]
    fn check_freshness(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        has_list: bool,
        arguments: &[Argument],
    ) -> Result<()> {
        let addresses =
            arguments.iter().filter(|argument| argument.kind == ArgumentKind::Address as u32);
        let by_address = addresses.filter_map(|&Argument { value, .. }| {
            self.table
                .device_range_before(value)
                .filter(|(_, range)| value < range.end)
                .map(|(id, _)| id)
        });
        let reached =
            self.list.parts.iter().filter(|_| has_list).map(mapped).chain(by_address).collect();
        let probe = Probe { device: &mut self.device, memory: &caller.memory, table: &self.table };
        let Some(contents) = &mut self.contents else { return Ok(()) };
        contents.launching(&probe, &self.attachments, reached, accuser(caller.sink, self.number))
    }

    /// An item that matches no mapping passes the guest's value on.
    fn translate_bases(&mut self, items: &[MapItem]) {
        let packer = &mut self.arguments;
        packer.mappings.clear();
        packer.mappings.resize(items.len(), None);
        for part in &self.list.parts {
            packer.mappings[part.item as usize] = part.entry();
        }
        while let Some((offset, item)) = packer.translations.pop() {
            let MapItem { begin, base, .. } = items[item];
            let mapping = packer.mappings[item].or_else(|| self.table.find_for_pointer(begin));
            let address = mapping.map_or(base, |id| self.table[id].translate(base));
            packer.put(offset, &address.to_le_bytes());
        }
    }

    fn copy_privates(&mut self, caller: &mut Caller<'_, impl Sink>, queue: QueueId) -> Result<()> {
        let packer = &mut self.arguments;
        while let Some((offset, Argument { value, length, .. })) = packer.privates.pop() {
            let address = packer.private_blocks[packer.privates.len()].address();
            let bytes = caller.memory.read(value, length, "a private argument")?;
            let time = self.device.upload(queue, address, bytes)?;
            caller.sink.record(
                self.number,
                Event::Copied { direction: Direction::ToDevice, length, time },
            );
            packer.put(offset, &address.to_le_bytes());
        }
        Ok(())
    }
}

#[inline(always)]
fn check_shape((name, kernel): (&str, &Kernel), launch: &Launch) -> Result<()> {
    let &Launch { flags, grid, block, shared_bytes, reserved, .. } = launch;
    let unknown = flags.bits() & !LaunchFlags::all().bits();
    require!(unknown == 0, InvalidArgument, "a launch has the unknown flags {unknown:#x}");
    require!(reserved == 0, InvalidArgument, "a launch's reserved field is not 0");
    let required = kernel.required_block.unwrap_or(block);
    require!(
        block == required,
        InvalidArgument,
        "kernel `{name}` was compiled for blocks of {required:?}, but got {block:?}"
    );
    if (grid, block, shared_bytes) == ([1; 3], [1; 3], 0) {
        return Ok(());
    }
    for (what, given, most) in [("grid", grid, MAX_GRID), ("block", block, MAX_BLOCK)] {
        require!(
            given.iter().zip(most).all(|(size, most)| (1..=most).contains(size)),
            InvalidArgument,
            "the {what} of kernel `{name}` is {given:?}; it may be from [1, 1, 1] to {most:?}"
        );
    }
    let (threads, most) = (block.iter().product::<u32>(), kernel.limits.block_threads);
    require!(
        threads <= most,
        InvalidArgument,
        "kernel `{name}` may have {most} threads in a block, but got {threads}"
    );
    let most = kernel.limits.axis_threads;
    for (axis, (blocks, threads)) in ['x', 'y', 'z'].into_iter().zip(grid.into_iter().zip(block)) {
        require!(
            u64::from(blocks) * u64::from(threads) <= most,
            InvalidArgument,
            "on this device kernel `{name}` may have {most} threads along {axis}, but got {blocks} \
             blocks of {threads}"
        );
    }
    let most = kernel.limits.shared_bytes;
    require!(
        shared_bytes <= most,
        InvalidArgument,
        "kernel `{name}` may have {most} bytes of dynamic shared memory, but got {shared_bytes}"
    );
    Ok(())
}
