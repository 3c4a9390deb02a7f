//! A launch beside other threads, which is three steps: enter, post and exit.

use offhost_abi::{
    Argument, ArgumentKind, DeviceAddress, Handle, Launch, LaunchFlags, MapFlags, MapItem, Status,
};

use super::state::{Call, Tables};
use crate::context::launch::Mapping;
use crate::context::{Context, LaunchRequest};
use crate::{Error, Result};

impl<T: Tables> Call<'_, T> {
    /// See [`Context::launch`].
    #[inline(always)]
    pub fn launch(&mut self, queue: Handle, request: LaunchRequest<'_>) -> Result<()> {
        if self.seat.is_alone() {
            let (context, mut caller) = self.locked()?;
            return context.launch(&mut caller, queue, request);
        }
        self.on(self.device).launch_beside_others(queue, request)
    }

    /// A guest defers a wait only while its other threads are idle, so that launch keeps the lock.
    #[inline(never)]
    fn launch_beside_others(mut self, queue: Handle, request: LaunchRequest<'_>) -> Result<()> {
        if !request.launch.flags.contains(LaunchFlags::DEFER_WAIT) {
            return self.launch_in_steps(queue, request);
        }
        let (context, mut caller) = self.locked_unless(Context::has_any_in_transit)?;
        context.launch(&mut caller, queue, request)
    }

    fn launch_in_steps(mut self, queue: Handle, request: LaunchRequest<'_>) -> Result<()> {
        let LaunchRequest { launch, arguments, .. } = request;
        let (context, caller) = self.locked()?;
        context.check_launch(&caller.memory, request)?;
        let mut privates = Vec::new();
        let posted = match arguments.iter().any(is_private) {
            true => self.copy_privates(queue, arguments, &mut privates).and_then(|arguments| {
                self.enter_and_post(queue, LaunchRequest { arguments: &arguments, ..request })
            }),
            false => self.enter_and_post(queue, request),
        };
        for address in privates {
            let (context, mut caller) = self.locked()?;
            context.free(&mut caller, address)?;
        }
        let entered = posted?;

        if launch.flags.contains(LaunchFlags::WAIT) {
            self.wait_for_queue(queue)?;
        }
        if !entered.is_empty() && !launch.flags.contains(LaunchFlags::STAY_MAPPED) {
            self.step(queue, &entered, Context::exit)?;
        }
        Ok(())
    }

    /// Returns the items to exit. Those are only the ones that got a mapping, each cut to that, as
    /// other threads may meanwhile map what lies next to them.
    fn enter_and_post(
        &mut self,
        queue: Handle,
        request: LaunchRequest<'_>,
    ) -> Result<Vec<MapItem>> {
        let (mut items, mut entered) = (request.items.to_vec(), Vec::new());
        if !items.is_empty() {
            self.step(queue, request.items, |context, caller, queue, given| {
                context.enter_list(caller, context.queue(queue)?, given)?;
                for part in &context.list.parts {
                    let item = &mut items[part.item as usize];
                    (item.begin, item.length) = (part.range.begin, part.range.length());
                    entered.push(*item);
                }
                Ok(())
            })?;
        }
        let launch = &Launch { flags: LaunchFlags::STAY_MAPPED, ..*request.launch };
        let request = LaunchRequest { launch, items: &items, ..request };
        let (context, mut caller) = self.locked()?;
        match context.launch_with(&mut caller, queue, request, Mapping::Entered) {
            Ok(()) => Ok(entered),
            Err(refusal) => Err(self.withdraw(queue, &entered, refusal)),
        }
    }

    /// Takes back the entering of a list whose kernel was refused, and copies nothing to the guest.
    #[cold]
    fn withdraw(&mut self, queue: Handle, items: &[MapItem], refusal: Error) -> Error {
        let kept = MapFlags::HOLD | MapFlags::IMPLICIT | MapFlags::CLOSE;
        let releases = items.iter().map(|item| MapItem { flags: item.flags & kept, ..*item });
        match refusal.status() {
            Status::DeviceLost => refusal,
            _ => {
                self.step(queue, &Vec::from_iter(releases), Context::exit).err().unwrap_or(refusal)
            }
        }
    }

    /// Gives each private argument an allocation, and returns the arguments with those addresses.
    fn copy_privates(
        &mut self,
        queue: Handle,
        arguments: &[Argument],
        allocations: &mut Vec<DeviceAddress>,
    ) -> Result<Vec<Argument>> {
        let mut arguments = arguments.to_vec();
        for argument in arguments.iter_mut().filter(|argument| is_private(argument)) {
            let address = self.locked()?.0.allocate(argument.length)?;
            allocations.push(address);
            self.copy_to_device(queue, address, argument.value, argument.length)?;
            (argument.kind, argument.value) = (ArgumentKind::Address as u32, address);
        }
        Ok(arguments)
    }
}

fn is_private(argument: &Argument) -> bool {
    argument.kind == ArgumentKind::Private as u32
}
