//! Waiting for a device.

use offhost_abi::Handle;

use super::state::{Call, Tables};
use crate::{Device, Hold, Result, SharedDevice, Until};

impl<T: Tables> Call<'_, T> {
    /// Waits for all that was posted to a queue.
    pub fn wait_for_queue(&mut self, queue: Handle) -> Result<()> {
        let context = self.locked()?.0;
        let queue = context.queue(queue)?;
        context.deferred_wait.take_if(|deferred| *deferred == queue);
        self.wait(Until::Queue(queue))
    }

    /// Waits until an event is reached.
    pub fn wait_for_event(&mut self, event: Handle) -> Result<()> {
        let event = self.locked()?.0.recorded(event)?;
        self.wait(Until::Event(event))
    }

    /// Waits for all that was posted to any queue.
    pub fn wait_for_all(&mut self) -> Result<()> {
        self.wait(Until::Idle)
    }

    /// See [`Context::elapsed`](crate::Context::elapsed).
    pub fn elapsed(&mut self, start: Handle, end: Handle) -> Result<u64> {
        if !self.seat.is_alone() {
            self.wait_for_event(start)?;
            self.wait_for_event(end)?;
        }
        self.locked()?.0.elapsed(start, end)
    }

    /// Call it before a request that waits under the lock, so that the wait is mostly over.
    pub fn let_work_finish(&mut self) -> Result<()> {
        if self.seat.is_alone() { Ok(()) } else { self.wait(Until::Idle) }
    }

    fn wait(&mut self, until: Until) -> Result<()> {
        match self.seat.is_alone() {
            true => self.lock()?.wait(until),
            false => T::Device::wait_unlocked(self, until),
        }
    }
}
