//! Times kernels with a pair of events around each launch.

use std::collections::VecDeque;

use offhost_core::KernelId;

use super::driver::{Driver, Event, Stream};
use crate::channel::Channel;
use crate::process::backend::Outcome;

/// The most launches that are timed at once. The driver blocks at about this many anyway.
const MAX_RUNNING: usize = 1024;

pub struct KernelTimer {
    channel: &'static Channel,
    running: VecDeque<(KernelId, [Event; 2])>,
    spare: Vec<[Event; 2]>,
}

impl KernelTimer {
    pub fn new(channel: &'static Channel) -> Self {
        Self { channel, running: VecDeque::new(), spare: Vec::new() }
    }

    pub fn time(
        &mut self,
        driver: &Driver,
        kernel: KernelId,
        stream: Stream,
        launch: impl FnOnce() -> Outcome<()>,
    ) -> Outcome<()> {
        if self.running.len() == MAX_RUNNING {
            driver.wait_for_event(self.running[0].1[1])?;
            self.collect(driver)?;
        }
        let [start, end] = match self.spare.pop() {
            Some(events) => events,
            None => [driver.create_event()?, driver.create_event()?],
        };
        driver.record(start, stream)?;
        launch().inspect_err(|_| self.spare.push([start, end]))?;
        driver.record(end, stream)?;
        self.running.push_back((kernel, [start, end]));
        Ok(())
    }

    /// Records the times of the oldest launches, up to the first that has not finished.
    pub fn collect(&mut self, driver: &Driver) -> Outcome<()> {
        while let Some(&(kernel, [start, end])) = self.running.front()
            && driver.has_reached(end)?
        {
            self.channel.add_kernel_time(kernel, driver.nanoseconds_between(start, end)?);
            self.running.pop_front();
            self.spare.push([start, end]);
        }
        Ok(())
    }
}
