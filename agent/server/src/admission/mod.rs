//! Who runs next, and where.
//!
//! Owners take turns, and so do the deployments of each. One whose turn it is but who does not fit
//! yet has its needs earmarked, so that smaller runs may pass it but can never keep it out.
//! There is one queue, whether the runs go to this machine or to the nodes of a pool.

mod host;
mod load;
mod need;
mod queue;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use host::Standing;
use host::{Held, Host};
pub use load::Load;
pub use need::{Capacity, DeviceCapacity, Lane, Need, Presence, Wish};
use offhost_api::{DeviceId, Name};
use parking_lot::Mutex;
use queue::{Granted, HostName};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::Result;

type Queue = queue::Queue<oneshot::Sender<Reservation>>;

/// By default it is that of a pool with no nodes.
#[derive(Default)]
pub struct Admission {
    queue: Mutex<Queue>,
}

impl Admission {
    /// For this process's own machine.
    pub fn new(capacity: Arc<Capacity>) -> Arc<Self> {
        let admission = Self::default();
        admission.queue.lock().hosts.insert(None, Host::new(capacity, Standing::Open));
        Arc::new(admission)
    }

    /// Adds a node that takes no work yet. It replaces any of that name, with all its reservations.
    pub fn add_node(self: &Arc<Self>, name: &Name, capacity: Arc<Capacity>) {
        let host = Host::new(capacity, Standing::Paused);
        self.change(|queue| queue.hosts.insert(Some(name.clone()), host));
    }

    pub fn set_standing(self: &Arc<Self>, node: &Name, standing: Standing) {
        self.change_host(&Some(node.clone()), |host| host.set_standing(standing));
    }

    pub fn remove_node(self: &Arc<Self>, name: &Name) {
        self.change(|queue| queue.hosts.remove(&Some(name.clone())));
    }

    /// Admits no one while the nodes are not all known, as the first to be heard would get all the work.
    pub fn set_frozen(self: &Arc<Self>, is_frozen: bool) {
        self.change(|queue| queue.is_frozen = is_frozen);
    }

    /// Whether any machine is there that is not being drained.
    pub fn has_machine_in_service(&self) -> bool {
        self.count_places(|_| 1) > 0
    }

    /// That of each machine.
    pub fn capacities(&self) -> Vec<Arc<Capacity>> {
        self.queue.lock().hosts.values().map(|host| Arc::clone(&host.capacity)).collect()
    }

    /// What is reserved on a node, or on this process's own machine.
    pub fn load(&self, node: Option<&Name>) -> Option<Load> {
        self.queue.lock().hosts.get(&node.cloned()).map(|host| host.in_use.clone())
    }

    /// Whether a need can ever be met. A pool may gain a node, so it can meet any.
    pub fn can_admit(&self, need: &Need) -> bool {
        let queue = self.queue.lock();
        queue.hosts.get(&None).is_none_or(|own| own.lasting.place(&own.capacity, need).is_some())
    }

    /// Whether so many more instances fit beside the services that there are.
    pub fn fit_beside_services(&self, need: &Need, count: usize) -> bool {
        self.count_places(|host| host.lasting.room_for(&host.capacity, need, count)) >= count
    }

    /// Whether `owner` may start so many more instances, once those of the deployment `replaced` are
    /// gone. A token's services may reserve half of the capacity that other tokens' services do not
    /// hold, which is checked by counting them twice.
    pub fn can_keep(
        &self,
        owner: &Name,
        need: &Need,
        count: usize,
        replaced: Option<&Name>,
    ) -> bool {
        let stays = |held: &Held| held.is_lasting && Some(&held.lane.deployment) != replaced;
        let places = self.count_places(|host| {
            let mut load = host.sum(stays);
            if *owner == Name::admin() {
                return load.room_for(&host.capacity, need, count);
            }
            load.add(&host.sum(|held| stays(held) && held.lane.owner == *owner));
            load.room_for(&host.capacity, need, 2 * count) / 2
        });
        places >= count
    }

    fn count_places(&self, places_on: impl Fn(&Host) -> usize) -> usize {
        self.queue.lock().hosts.values().filter(|host| !host.is_closed()).map(places_on).sum()
    }

    /// Reserves for a run that a node has already.
    pub fn adopt(self: &Arc<Self>, node: &Name, lane: Lane, need: &Need) -> Option<Reservation> {
        let mut queue = self.queue.lock();
        let granted = queue.adopt(Some(node.clone()), lane, need)?;
        Some(self.reservation(&queue, granted))
    }

    /// Joins the queue.
    pub fn enter(self: &Arc<Self>, lane: Lane, need: Need) -> Ticket {
        let (grant, granted) = oneshot::channel();
        let number = self.change(|queue| queue.add(lane, need, grant));
        Ticket { admission: Arc::clone(self), number, granted, is_used: false }
    }

    /// Changes the queue, and then admits whoever can be.
    fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = self.queue.lock();
        let (result, mut admitted) = (change(&mut queue), Vec::new());
        while let Some((granted, waiter)) = queue.admit_one() {
            admitted.push((self.reservation(&queue, granted), waiter));
        }
        // A reservation that no one takes is dropped, which needs the lock.
        drop(queue);
        admitted.into_iter().for_each(|(reservation, waiter)| _ = waiter.send(reservation));
        result
    }

    fn change_host(self: &Arc<Self>, name: &HostName, change: impl FnOnce(&mut Host)) {
        self.change(|queue| queue.hosts.get_mut(name).map(change));
    }

    fn reservation(self: &Arc<Self>, queue: &Queue, granted: Granted) -> Reservation {
        let Granted { number, host, devices } = granted;
        let withdrawn = queue.hosts[&host].withdrawn.clone();
        Reservation { admission: Arc::clone(self), number, node: host, devices, withdrawn }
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
    /// Where they are, in a pool.
    pub node: Option<Name>,
    pub devices: Vec<DeviceId>,
    /// Cancelled once that node is drained or gone.
    pub withdrawn: CancellationToken,
}

impl Reservation {
    /// A reservation on another node, if that would spread a service's replicas better.
    pub fn better_place(&self, lane: Lane, need: &Need) -> Option<Self> {
        let mut queue = self.admission.queue.lock();
        let granted = queue.spread(&self.node, self.number, lane, need)?;
        Some(self.admission.reservation(&queue, granted))
    }

    /// Sets whether a service keeps its memory indefinitely. If not, other runs may wait for that
    /// memory.
    pub fn set_lasting(&self, is_lasting: bool) {
        self.admission.change_host(&self.node, |host| {
            host.change_held(|all| {
                _ = all.entry(self.number).and_modify(|it| it.is_lasting = is_lasting)
            })
        });
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.admission
            .change_host(&self.node, |host| host.change_held(|all| _ = all.remove(&self.number)));
    }
}
