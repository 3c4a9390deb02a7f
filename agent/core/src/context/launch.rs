//! Launches a kernel inside its map list.

use offhost_abi::{Argument, Handle, Launch, LaunchFlags, MapItem, Status};

use super::{Context, LaunchRequest};
use crate::allocator::WIDE_GRAIN;
use crate::handles::slot;
use crate::programs::Kernel;
use crate::{
    Caller, Device, Direction, Dispatch, Error, Event, GuestMemory, QueueId, Result, Sink, Work,
};

/// CUDA's bounds. They hold on every device, so that what runs on one runs on all.
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];

/// Who enters a launch's list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mapping {
    /// The launch itself.
    Due,
    /// An earlier step has.
    Entered,
}

impl<D: Device> Context<D> {
    /// Enters the request's list, posts its kernel, and exits the list.
    pub fn launch(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: Handle,
        request: LaunchRequest<'_>,
    ) -> Result<()> {
        self.launch_with(caller, queue, request, Mapping::Due)
    }

    /// Checks a launch's shape and its arguments, and packs those.
    #[inline(always)]
    pub(super) fn check_launch(
        &mut self,
        memory: &GuestMemory<'_>,
        request: LaunchRequest<'_>,
    ) -> Result<&Kernel> {
        let (facts, kernel) = self.programs.kernel(request.launch.kernel)?;
        check_shape((&facts.name, kernel), request.launch)?;
        self.arguments.pack(memory, (&facts.name, kernel), request).map(|()| kernel)
    }

    #[inline(always)]
    pub(super) fn launch_with(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: Handle,
        request: LaunchRequest<'_>,
        mapping: Mapping,
    ) -> Result<()> {
        let queue = self.queue(queue)?;
        let stacks = self.check_launch(&caller.memory, request)?.limits.stacks;
        self.follow_growth(&caller.memory)?;
        let Launch { kernel: symbol, grid, block, .. } = *request.launch;
        let more_stack_bytes = match stacks {
            Some(_) => self.charge_for_stacks(symbol, grid, block)?,
            None => 0,
        };

        let result = self.launch_packed(caller, queue, request, mapping);
        if !self.arguments.private_blocks.is_empty() {
            self.observe_releasing(caller);
        }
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
    /// kept from earlier ones, and returns that amount.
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

    #[inline(always)]
    fn launch_packed(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        queue: QueueId,
        request @ LaunchRequest { launch, items, .. }: LaunchRequest<'_>,
        mapping: Mapping,
    ) -> Result<()> {
        if self.spans.is_some() {
            self.make_room_for_span(caller.sink)?;
        }
        for (_, argument) in &self.arguments.privates {
            let block = self.allocator.allocate(&mut self.device, argument.length, WIDE_GRAIN)?;
            self.arguments.private_blocks.push(block);
        }
        if !items.is_empty() {
            match mapping {
                Mapping::Due => self.enter_list(caller, queue, items)?,
                Mapping::Entered => self.resolve_present(caller, items)?,
            }
            self.translate_bases(caller, items)?;
        }
        self.copy_privates(caller, queue)?;
        self.observe_launch(caller, request)?;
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
            let entered = if mapping == Mapping::Due { items } else { &[] };
            return Err(self.withdraw_launch(caller, launch, entered, error));
        }
        if let Some(event) = span_end {
            self.close_span(queue, event)?;
        }
        let (facts, _) = self.programs.kernel(launch.kernel)?;
        facts.launches.add(1);
        caller.sink.record(self.number, Event::Launched(&facts.name));
        self.observe_kernel(caller)?;

        // Waiting before the exit lets the blocks that it frees be reused at once.
        self.wait_or_defer(queue, launch.flags, !items.is_empty())?;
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

    /// Writes the device address of each pointer argument. A pointer that matches no mapping stays
    /// as it is.
    fn translate_bases(
        &mut self,
        caller: &mut Caller<'_, impl Sink>,
        items: &[MapItem],
    ) -> Result<()> {
        self.address_history.unmapped_pointers.clear();
        let packer = &mut self.arguments;
        packer.mappings.clear();
        packer.mappings.resize(items.len(), None);
        for part in &self.list.parts {
            packer.mappings[part.item as usize] = part.entry();
        }
        while let Some((offset, item)) = self.arguments.translations.pop() {
            let MapItem { begin, base, .. } = items[item];
            let mapping =
                self.arguments.mappings[item].or_else(|| self.table.find_for_pointer(begin));
            let address = mapping.map_or(base, |id| self.table[id].translate(base));
            self.arguments.put(offset, &address.to_le_bytes());
            if mapping.is_none()
                && base != 0
                && self.all_unified.is_none()
                && let Ok(site) = caller.sites.of_item(&items[item], &caller.memory)
            {
                self.settle_deferred_wait()?;
                self.address_history.passed_unmapped(base, site);
            }
        }
        Ok(())
    }

    fn copy_privates(&mut self, caller: &mut Caller<'_, impl Sink>, queue: QueueId) -> Result<()> {
        let packer = &mut self.arguments;
        while let Some((offset, Argument { value, length, .. })) = packer.privates.pop() {
            let address = packer.private_blocks[packer.privates.len()].address();
            let bytes = caller.memory.bytes_at(value, length, "a private argument")?;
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
