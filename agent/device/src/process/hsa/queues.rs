//! Multiplexes a run's queues and events onto a few lanes.
//!
//! Queues that share a lane run in the order in which their work was posted. That cannot deadlock,
//! because work only waits for work that was posted before it.

use std::rc::Rc;

use anyhow::anyhow;
use foldhash::HashMap;
use offhost_core::{Dispatch, EventId, QueueId, Until};

use super::gpu::Gpu;
use super::lane::{Kind, Lane};
use super::program::Kernel;
use super::runtime::CopyEnd;
use super::signals::{Completion, Signals};
use super::sys::AGENT_INFO_QUEUES_MAX;
use crate::channel::Channel;
use crate::process::backend::{Failure, Outcome};

/// All processes share a GPU's few hardware queues, and it slows down when they run out.
pub const MAX_LANES: u32 = 4;
/// How often a wait checks for a failed copy, after which the awaited signal would never change.
const CHECKS_PER_SECOND: u64 = 20;

/// A position in a lane: the moment when its first `steps` steps have finished.
#[derive(Clone, Copy)]
struct Point {
    lane: usize,
    steps: u64,
}

pub struct Queues {
    gpu: Gpu,
    max_lanes: usize,
    lanes: Vec<Lane>,
    signals: Signals,
    /// Where each queue's latest work ends.
    ends: HashMap<QueueId, Point>,
    events: HashMap<EventId, (Point, Rc<Completion>)>,
    /// The channel that receives kernels' times, if the run asked for them.
    pub kernel_times: Option<&'static Channel>,
}

impl Queues {
    pub fn new(gpu: Gpu) -> Outcome<Self> {
        Ok(Self {
            gpu,
            max_lanes: gpu.attribute(AGENT_INFO_QUEUES_MAX)?.clamp(1, MAX_LANES) as usize,
            lanes: vec![Lane::new(gpu)?],
            signals: Signals::default(),
            ends: HashMap::default(),
            events: HashMap::default(),
            kernel_times: None,
        })
    }

    pub fn launch(
        &mut self,
        queue: QueueId,
        kernel: &Kernel,
        dispatch: &Dispatch<'_>,
    ) -> Outcome<()> {
        let (point, done) = self.next_step(queue)?;
        self.lanes[point.lane].launch(kernel, dispatch, done);
        Ok(())
    }

    /// `ends` are the destination and the source.
    pub fn copy(&mut self, queue: QueueId, ends: [CopyEnd; 2], length: u64) -> Outcome<()> {
        if length == 0 {
            return Ok(());
        }
        let (point, done) = self.next_step(queue)?;
        self.lanes[point.lane].copy(ends, length as usize, done)
    }

    pub fn record(&mut self, queue: QueueId, event: EventId) -> Outcome<()> {
        let (point, done) = self.next_step(queue)?;
        self.lanes[point.lane].barrier(None, done.clone());
        self.events.insert(event, (point, done));
        Ok(())
    }

    pub fn await_event(&mut self, queue: QueueId, event: EventId) -> Outcome<()> {
        let (point, done) = self.next_step(queue)?;
        self.lanes[point.lane].barrier(Some(self.events[&event].1.clone()), done);
        Ok(())
    }

    pub fn wait(&mut self, until: Until) -> Outcome<()> {
        match until {
            Until::Queue(queue) => {
                self.ends.get(&queue).copied().map_or(Ok(()), |end| self.reach(end))
            }
            Until::Event(event) => self.reach(self.events[&event].0),
            Until::Idle => (0..self.lanes.len())
                .try_for_each(|lane| self.reach(Point { lane, steps: self.lanes[lane].posted() })),
        }
    }

    pub fn reached(&mut self, event: EventId) -> Outcome<bool> {
        let (point, done) = &self.events[&event];
        match self.gpu.runtime.acquire(done.signal) {
            0 => self.reach(*point).map(|()| true),
            _ => self.check_copies().map(|()| false),
        }
    }

    pub fn elapsed(&self, start: EventId, end: EventId) -> Outcome<u64> {
        let times = |event| self.gpu.runtime.times(self.gpu.agent, self.events[&event].1.signal);
        Ok(self.gpu.nanoseconds_between(times(start)?.end, times(end)?.end))
    }

    /// Makes room for one more step of a queue. Returns the point after that step, and its signal.
    fn next_step(&mut self, queue: QueueId) -> Outcome<(Point, Rc<Completion>)> {
        let lane = match self.ends.get(&queue) {
            Some(end) => end.lane,
            None => self.choose_lane(),
        };
        while !self.lanes[lane].has_room() {
            // Waiting for half of the pending steps avoids one wake-up for each step.
            let Lane { retired, pending, .. } = &self.lanes[lane];
            self.reach(Point { lane, steps: retired + pending.len().div_ceil(2) as u64 })?;
        }
        let done = self.signals.take(self.gpu.runtime)?;
        let point = Point { lane, steps: self.lanes[lane].posted() + 1 };
        self.ends.insert(queue, point);
        Ok((point, done))
    }

    /// A new queue gets its own lane while hardware queues are available, and shares one after
    /// that.
    fn choose_lane(&mut self) -> usize {
        if self.ends.len() == self.lanes.len() && self.lanes.len() < self.max_lanes {
            self.lanes.extend(Lane::new(self.gpu).ok());
        }
        self.ends.len() % self.lanes.len()
    }

    /// Waits for a point, and releases the signals and arguments of the steps before it.
    fn reach(&mut self, Point { lane, steps }: Point) -> Outcome<()> {
        let Gpu { runtime, agent, ticks_per_second, .. } = self.gpu;
        let count = steps.saturating_sub(self.lanes[lane].retired) as usize;
        let Some(last) = count.checked_sub(1) else { return Ok(()) };
        let signal = self.lanes[lane].pending[last].done.signal;
        while runtime.wait(signal, ticks_per_second / CHECKS_PER_SECOND) != 0 {
            self.check_copies()?;
        }
        self.lanes[lane].retired = steps;
        for step in self.lanes[lane].pending.drain(..count) {
            // A packet's signal may be lowered a moment after the next packet has started.
            while runtime.wait(step.done.signal, ticks_per_second / CHECKS_PER_SECOND) > 0 {}
            check_copy(runtime.peek(step.done.signal))?;
            if let (Kind::Launch(kernel), Some(kernel_times)) = (step.kind, self.kernel_times) {
                let times = runtime.times(agent, step.done.signal)?;
                kernel_times
                    .add_kernel_time(kernel, self.gpu.nanoseconds_between(times.start, times.end));
            }
        }
        Ok(())
    }

    fn check_copies(&self) -> Outcome<()> {
        let mut steps = self.lanes.iter().flat_map(|lane| &lane.pending);
        steps.try_for_each(|step| check_copy(self.gpu.runtime.peek(step.done.signal)))
    }
}

fn check_copy(signal_value: i64) -> Outcome<()> {
    if signal_value < 0 { Err(Failure::Fatal(anyhow!("the GPU failed in a copy"))) } else { Ok(()) }
}
