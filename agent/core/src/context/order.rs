//! Keeps a mapping's copies in order with the work of every queue.
//!
//! A kernel can follow any pointer, so all work counts as using every mapping. Work therefore
//! follows the uploads of all queues, and a copy to or from a mapping that other queues can know of
//! follows all that they were given. Other work on different queues still overlaps. The allocator
//! holds a released mapping's memory back by itself.

use offhost_abi::limits;

use crate::{Device, EventId, QueueId, Result, Work};

/// The first event number for ordering. Lower numbers belong to the guest, to the device's copies
/// and to traces.
const FIRST_EVENT: EventId = 3 * limits::EVENTS as EventId;

/// A logical clock that counts the steps of all queues. The value 0 means never.
type Moment = u64;

#[derive(Default)]
pub struct Order {
    /// By queue. It is empty, and so costs nothing, until the guest has a second one.
    lanes: Vec<Lane>,
    now: Moment,
}

#[derive(Clone, Copy, Default)]
struct Lane {
    latest_upload: Moment,
    latest_step: Moment,
    /// Whether the queue's event for uploads is yet to be placed after the latest one.
    has_unmarked_upload: bool,
    /// The queue already follows the other queues' uploads up to here.
    follows_uploads: Moment,
    /// The queue already follows all steps of the other queues up to here.
    follows_steps: Moment,
}

fn after_uploads(queue: QueueId) -> EventId {
    FIRST_EVENT + 2 * queue
}

fn after_steps(queue: QueueId) -> EventId {
    after_uploads(queue) + 1
}

impl Order {
    pub fn add_queue(&mut self, device: &mut impl Device, queue: QueueId) {
        if self.lanes.is_empty() {
            self.lanes.push(Lane::default());
            // The default queue was not tracked until now, so any of its pending work may be an
            // upload.
            let progress = device.progress();
            if progress.finished != progress.posted {
                self.uploaded(0);
            }
        }
        self.lanes.resize(self.lanes.len().max(queue as usize + 1), Lane::default());
    }

    /// Holds the queue's next work back until the uploads so far have arrived.
    #[inline]
    pub fn before_work(&mut self, device: &mut impl Device, queue: QueueId) -> Result<()> {
        if self.lanes.is_empty() { Ok(()) } else { self.follow_uploads(device, queue) }
    }

    /// Holds the queue's next copy back until the other queues have done all that they were given.
    #[inline]
    pub fn before_copy(&mut self, device: &mut impl Device, queue: QueueId) -> Result<()> {
        if self.lanes.is_empty() { Ok(()) } else { self.follow_steps(device, queue) }
    }

    /// Notes that the queue was given a copy to a mapping.
    #[inline]
    pub fn uploaded(&mut self, queue: QueueId) {
        if let Some(lane) = self.lanes.get_mut(queue as usize) {
            self.now += 1;
            (lane.latest_upload, lane.latest_step) = (self.now, self.now);
            lane.has_unmarked_upload = true;
        }
    }

    fn follow_uploads(&mut self, device: &mut impl Device, queue: QueueId) -> Result<()> {
        // The event goes in front of this work, so that other queues need not wait for that too.
        self.mark_uploads(device, queue)?;
        let followed = self.lanes[queue as usize].follows_uploads;
        for other in self.others(queue) {
            if self.lanes[other as usize].latest_upload > followed {
                self.mark_uploads(device, other)?;
                device.post(queue, Work::Await(after_uploads(other)))?;
            }
        }
        self.now += 1;
        let lane = &mut self.lanes[queue as usize];
        (lane.follows_uploads, lane.latest_step) = (self.now, self.now);
        Ok(())
    }

    fn follow_steps(&mut self, device: &mut impl Device, queue: QueueId) -> Result<()> {
        let followed = self.lanes[queue as usize].follows_steps;
        for other in self.others(queue) {
            if self.lanes[other as usize].latest_step > followed {
                device.post(other, Work::Record(after_steps(other)))?;
                device.post(queue, Work::Await(after_steps(other)))?;
            }
        }
        let lane = &mut self.lanes[queue as usize];
        (lane.follows_uploads, lane.follows_steps) = (self.now, self.now);
        Ok(())
    }

    fn mark_uploads(&mut self, device: &mut impl Device, queue: QueueId) -> Result<()> {
        match std::mem::take(&mut self.lanes[queue as usize].has_unmarked_upload) {
            true => device.post(queue, Work::Record(after_uploads(queue))),
            false => Ok(()),
        }
    }

    fn others(&self, queue: QueueId) -> impl Iterator<Item = QueueId> + use<> {
        (0..self.lanes.len() as QueueId).filter(move |&other| other != queue)
    }
}
