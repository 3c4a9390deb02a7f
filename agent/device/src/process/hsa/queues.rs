//! A run's many queues and its events, on a few lanes.
//!
//! Queues that share a lane run in the order of posting. That cannot deadlock, since work only ever
//! waits for what was posted before it.

use std::rc::Rc;

use anyhow::anyhow;
use foldhash::HashMap;
use offhost_core::{Dispatch, EventId, QueueId, Until};

use super::gpu::Gpu;
use super::lane::{Kind, Lane};
use super::program::Kernel;
use super::runtime::Place;
use super::signals::{Completion, Signals};
use super::sys::AGENT_INFO_QUEUES_MAX;
use crate::channel::Channel;
use crate::process::backend::{Failure, Outcome};

/// A GPU's few hardware queues serve all its processes, and it slows down when they run out.
pub const MAX_LANES: u32 = 4;
/// A wait looks this often for a failed copy, after which the awaited signal would never change.
const CHECKS_PER_SECOND: u64 = 20;

/// The point after so many steps of a lane.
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
    /// Where kernels' times are booked, if they are wanted.
    pub timesheet: Option<&'static Channel>,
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
            timesheet: None,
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
    pub fn copy(&mut self, queue: QueueId, ends: [Place; 2], length: u64) -> Outcome<()> {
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

    pub fn hold_back(&mut self, queue: QueueId, event: EventId) -> Outcome<()> {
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

    /// Makes room for one more step of a queue, and gives the point after it with its signal.
    fn next_step(&mut self, queue: QueueId) -> Outcome<(Point, Rc<Completion>)> {
        let lane = match self.ends.get(&queue) {
            Some(end) => end.lane,
            None => self.choose_lane(),
        };
        while !self.lanes[lane].has_room() {
            // Waiting for half of them spares a wake-up for each.
            let Lane { retired, pending, .. } = &self.lanes[lane];
            self.reach(Point { lane, steps: retired + pending.len().div_ceil(2) as u64 })?;
        }
        let done = self.signals.take(self.gpu.runtime)?;
        let point = Point { lane, steps: self.lanes[lane].posted() + 1 };
        self.ends.insert(queue, point);
        Ok((point, done))
    }

    /// A new queue gets a lane of its own while the GPU has one to give.
    fn choose_lane(&mut self) -> usize {
        if self.ends.len() == self.lanes.len() && self.lanes.len() < self.max_lanes {
            self.lanes.extend(Lane::new(self.gpu).ok());
        }
        self.ends.len() % self.lanes.len()
    }

    /// Waits for a point, and frees what the steps up to it held.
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
            if let (Kind::Launch(kernel), Some(timesheet)) = (step.kind, self.timesheet) {
                let times = runtime.times(agent, step.done.signal)?;
                timesheet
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
