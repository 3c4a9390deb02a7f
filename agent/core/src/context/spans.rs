//! When each kernel ran, for a trace. A pair of the device's events stands around each launch.

use std::sync::Arc;

use offhost_abi::{Status, limits};

use super::Context;
use crate::window::SymbolFacts;
use crate::{Device, Event, EventId, QueueId, Result, Sink, Until, Work};

/// The first event number for spans. Lower numbers belong to the guest and to the device's copies.
const ORIGIN: EventId = 2 * limits::EVENTS as EventId;
/// When this many launches have uncollected times, the next launch waits and collects them.
const MAX_PENDING: usize = 512;

fn events_around(launch: usize) -> [EventId; 2] {
    [1, 2].map(|which| ORIGIN + 2 * launch as EventId + which)
}

impl<D: Device> Context<D> {
    /// Call it before a launch changes anything.
    #[cold]
    pub(super) fn make_room_for_span(&mut self, sink: &mut impl Sink) -> Result<()> {
        if self.spans.as_ref().is_some_and(|spans| spans.pending.len() == MAX_PENDING) {
            self.device.wait(Until::Idle)?;
            self.collect_spans(sink)?;
        }
        Ok(())
    }

    /// Posts the event before a launch, and returns the one to post after it.
    #[cold]
    pub(super) fn open_span(
        &mut self,
        sink: &mut impl Sink,
        kernel: Arc<SymbolFacts>,
        queue: QueueId,
    ) -> Result<Option<EventId>> {
        let Some(spans) = &mut self.spans else { return Ok(None) };
        if !std::mem::replace(&mut spans.has_origin, true) {
            self.device.post(queue, Work::Record(ORIGIN))?;
            self.device.wait(Until::Event(ORIGIN))?;
            sink.record(self.number, Event::ClockStarted);
        }
        let [before, after] = events_around(spans.pending.len());
        spans.pending.push((kernel, queue));
        self.device.post(queue, Work::Record(before)).map(|()| Some(after))
    }

    /// For a launch that did not happen after all.
    pub(super) fn forget_open_span(&mut self) {
        self.spans.as_mut().and_then(|spans| spans.pending.pop());
    }

    /// Reports the times of the traced launches so far. A trace must not make a call fail, so
    /// launches are left out if the device is still busy or its driver refuses to time them.
    pub fn collect_spans(&mut self, sink: &mut impl Sink) -> Result<()> {
        let pending = self.spans.as_mut().map(|spans| std::mem::take(&mut spans.pending));
        let progress = self.device.progress();
        let finished = pending.filter(|_| progress.finished == progress.posted).unwrap_or_default();
        for (launch, (kernel, queue)) in finished.into_iter().enumerate() {
            let [before, after] = events_around(launch);
            let start = self.device.elapsed(ORIGIN, before);
            match start.and_then(|start| Ok((start, self.device.elapsed(before, after)?))) {
                Ok((start, time)) => sink
                    .record(self.number, Event::Ran { kernel: &kernel.name, queue, start, time }),
                Err(error) if error.status() == Status::DeviceLost => return Err(error),
                Err(error) => tracing::debug!(%error, "a launch is left out of the trace"),
            }
        }
        Ok(())
    }
}
