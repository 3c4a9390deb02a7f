//! Who runs next, and where.
//!
//! Owners take turns, and so do the deployments of each. One whose turn it is but who does not fit
//! yet has its needs earmarked, so that smaller runs may pass it but can never keep it out.

mod load;
mod queue;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use load::{Capacity, DeviceCapacity, Lane, Load, Need, Presence};
use offhost_api::DeviceId;
use parking_lot::Mutex;
use queue::Queue;
use tokio::sync::oneshot;

use crate::Result;
use offhost_api::Name;

pub struct Admission {
    pub capacity: Capacity,
    queue: Mutex<Queue<oneshot::Sender<Reservation>>>,
}

impl Admission {
    pub fn new(capacity: Capacity) -> Arc<Self> {
        Arc::new(Self { capacity, queue: Mutex::default() })
    }

    pub fn load(&self) -> Load {
        self.queue.lock().sum(&self.capacity, |_| true)
    }

    /// Whether the need can ever be met, since it fits beside the services that never end.
    pub fn can_admit(&self, need: &Need) -> bool {
        self.queue
            .lock()
            .sum(&self.capacity, |held| held.is_lasting)
            .place(&self.capacity, need)
            .is_some()
    }

    /// Whether `owner` may start one more service, once those of the deployment `replaced` are
    /// gone. A token's services may reserve half of the capacity that other tokens' services do not
    /// hold, which is checked by counting them twice.
    pub fn can_keep(&self, owner: &Name, need: &Need, replaced: Option<&Name>) -> bool {
        let (queue, capacity) = (self.queue.lock(), &self.capacity);
        let stays = |held: &queue::Held| held.is_lasting && Some(&held.lane.deployment) != replaced;
        let mut load = queue.sum(capacity, stays);
        if *owner == Name::admin() {
            return load.has_room_for(capacity, need, 1);
        }
        load.add(&queue.sum(capacity, |held| stays(held) && held.lane.owner == *owner));
        load.has_room_for(capacity, need, 2)
    }

    /// Joins the queue.
    pub fn enter(self: &Arc<Self>, lane: Lane, need: Need) -> Ticket {
        let (grant, granted) = oneshot::channel();
        let number = self.change(|queue| queue.add(lane, need, grant));
        Ticket { admission: Arc::clone(self), number, granted, is_used: false }
    }

    /// Changes the queue, and then admits whoever can be.
    fn change<T>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Queue<oneshot::Sender<Reservation>>) -> T,
    ) -> T {
        let mut queue = self.queue.lock();
        let result = change(&mut queue);
        let admitted: Vec<_> = std::iter::from_fn(|| queue.admit_one(&self.capacity)).collect();
        // A reservation that no one takes is dropped, which needs the lock.
        drop(queue);
        for (number, devices, grant) in admitted {
            let devices =
                devices.into_iter().map(|device| self.capacity.devices[device].id).collect();
            let _ = grant.send(Reservation { admission: Arc::clone(self), number, devices });
        }
        result
    }
}

/// A place in the queue, which is given up when this is dropped.
pub struct Ticket {
    admission: Arc<Admission>,
    number: u64,
    granted: oneshot::Receiver<Reservation>,
    is_used: bool,
}

impl Ticket {
    /// The reservation, if there was no need to wait.
    pub fn redeem(mut self) -> std::result::Result<Reservation, Self> {
        // A receiver must not be awaited after it has reported that its sender is gone.
        let granted = (!self.granted.is_empty()).then(|| self.granted.try_recv().ok()).flatten();
        self.is_used = granted.is_some();
        granted.ok_or(self)
    }

    pub async fn wait(mut self) -> Result<Reservation> {
        let granted = (&mut self.granted).await;
        self.is_used = true;
        granted
            .map_err(|_| problem!(Conflict, "it does not fit beside the services that are running"))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if !self.is_used {
            self.admission.change(|queue| queue.withdraw(self.number));
        }
    }
}

/// Memory and devices, which are given back when this is dropped.
pub struct Reservation {
    admission: Arc<Admission>,
    number: u64,
    pub devices: Vec<DeviceId>,
}

impl Reservation {
    /// Sets whether a service keeps its memory indefinitely. If not, other runs may wait for that
    /// memory.
    pub fn set_lasting(&self, is_lasting: bool) {
        self.admission.change(|queue| {
            queue.held.get_mut(&self.number).map(|held| held.is_lasting = is_lasting)
        });
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.admission.change(|queue| queue.held.remove(&self.number));
    }
}
