//! Lets a launch return before its kernel has finished, where a crash would still be explained in
//! the same words.
//!
//! That explanation is made from the table and from the pointers of the latest launch. So a launch
//! that changes either first waits for the earlier ones, and then for itself.

use offhost_abi::LaunchFlags;

use super::Context;
use super::list::Target;
use crate::{Device, QueueId, Result, Until};

impl<D: Device> Context<D> {
    /// Waits for the launches that have returned early, if there are any.
    #[inline]
    pub fn settle_deferred_wait(&mut self) -> Result<()> {
        self.deferred_wait.take().map_or(Ok(()), |queue| self.device.wait(Until::Queue(queue)))
    }

    /// Waits for a launch that was just posted, as its flags ask. `has_list` says whether
    /// `self.list` is its own.
    #[inline(always)]
    pub(super) fn wait_or_defer(
        &mut self,
        queue: QueueId,
        flags: LaunchFlags,
        has_list: bool,
    ) -> Result<()> {
        if flags.contains(LaunchFlags::DEFER_WAIT) && self.may_defer(has_list) {
            self.deferred_wait = Some(queue);
        } else if flags.intersects(LaunchFlags::WAIT | LaunchFlags::DEFER_WAIT) {
            self.deferred_wait.take_if(|deferred| *deferred == queue);
            self.device.wait(Until::Queue(queue))?;
        }
        Ok(())
    }

    /// An analysis and a trace must see each step at its own time.
    #[inline(always)]
    fn may_defer(&self, has_list: bool) -> bool {
        let has_created =
            || self.list.parts.iter().any(|it| matches!(it.target, Target::Created(_)));
        self.contents.is_none()
            && self.spans.is_none()
            && !(has_list && (has_created() || !self.address_history.unmapped_pointers.is_empty()))
    }
}
