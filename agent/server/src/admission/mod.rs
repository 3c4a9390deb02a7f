//! Who runs next, and where.
//!
//! Owners take turns, and so do the deployments of each. One whose turn it is but who does not fit
//! yet has its needs earmarked, so that smaller runs may pass it but can never keep it out.

mod load;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

pub use load::{Capacity, Load, Need, Presence};
use offhost_device::DeviceId;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::model::Name;

/// The runs of one owner and one deployment, which keep their order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    pub owner: Name,
    pub deployment: Name,
}

struct Waiter {
    number: u64,
    need: Need,
    grant: oneshot::Sender<Reservation>,
}

/// Those whose turn comes first are in front.
type Turns<T> = VecDeque<(Name, T)>;

struct Queue {
    load: Load,
    /// The part of the load that never ends by itself, by owner.
    residents: HashMap<Name, Load>,
    waiting: Turns<Turns<VecDeque<Waiter>>>,
    tickets: u64,
}

pub struct Admission {
    pub capacity: Capacity,
    queue: Mutex<Queue>,
}

impl Admission {
    pub fn new(capacity: Capacity) -> Arc<Self> {
        let queue = Queue {
            load: Load::none(&capacity),
            residents: HashMap::new(),
            waiting: Turns::new(),
            tickets: 0,
        };
        Arc::new(Self { capacity, queue: Mutex::new(queue) })
    }

    pub fn load(&self) -> Load {
        self.queue.lock().load.clone()
    }

    /// Whether waiting will do, as the need fits beside the services that are resident now.
    pub fn can_admit(&self, owner: &Name, need: &Need) -> bool {
        self.queue.lock().place_beside_residents(&self.capacity, owner, need).is_some()
    }

    /// Joins the queue.
    pub fn enter(self: &Arc<Self>, lane: Lane, need: Need) -> Ticket {
        let (grant, granted) = oneshot::channel();
        let number = self.change(|queue| {
            queue.tickets += 1;
            let waiters = turn_of(turn_of(&mut queue.waiting, &lane.owner), &lane.deployment);
            waiters.push_back(Waiter { number: queue.tickets, need, grant });
            queue.tickets
        });
        Ticket { admission: Arc::clone(self), lane, number, granted, is_used: false }
    }

    /// Changes the queue, and then admits whoever can be.
    fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = self.queue.lock();
        let result = change(&mut queue);
        let admitted: Vec<_> = std::iter::from_fn(|| queue.admit_one(self)).collect();
        // A reservation that no one takes is dropped, which needs the lock.
        drop(queue);
        admitted.into_iter().for_each(|(grant, reservation)| drop(grant.send(reservation)));
        result
    }
}

fn turn_of<'a, T: Default>(turns: &'a mut Turns<T>, name: &Name) -> &'a mut T {
    let position = turns.iter().position(|(other, _)| other == name).unwrap_or_else(|| {
        turns.push_back((name.clone(), T::default()));
        turns.len() - 1
    });
    &mut turns[position].1
}

impl Queue {
    fn admit_one(
        &mut self,
        admission: &Arc<Admission>,
    ) -> Option<(oneshot::Sender<Reservation>, Reservation)> {
        let (owner_at, lane_at, (devices, load)) = self.find_next(&admission.capacity)?;
        let (owner, mut lanes) = self.waiting.remove(owner_at)?;
        let (deployment, mut waiters) = lanes.remove(lane_at)?;
        let Waiter { need, grant, .. } = waiters.pop_front()?;
        lanes.extend((!waiters.is_empty()).then_some((deployment, waiters)));
        self.waiting.extend((!lanes.is_empty()).then(|| (owner.clone(), lanes)));

        self.load.add(&load);
        let resident = (need.presence == Presence::Resident).then_some(owner);
        if let Some(owner) = resident.clone() {
            self.residents
                .entry(owner)
                .or_insert_with(|| Load::none(&admission.capacity))
                .add(&load);
        }
        let devices =
            devices.into_iter().map(|device| admission.capacity.devices[device].0).collect();
        let released = CancellationToken::new();
        Some((
            grant,
            Reservation { admission: Arc::clone(admission), devices, load, resident, released },
        ))
    }

    fn find_next(&self, capacity: &Capacity) -> Option<(usize, usize, (Vec<usize>, Load))> {
        let mut earmarked = self.load.clone();
        for (owner_at, (owner, lanes)) in self.waiting.iter().enumerate() {
            for (lane_at, (_, waiters)) in lanes.iter().enumerate() {
                let need = &waiters.front()?.need;
                let Some((_, eventual)) = self.place_beside_residents(capacity, owner, need) else {
                    continue;
                };
                match earmarked.place(capacity, need) {
                    Some(placed) => return Some((owner_at, lane_at, placed)),
                    None => earmarked.add(&eventual),
                }
            }
        }
        None
    }

    /// A token's services count twice against its own, so they always leave as much as they take.
    fn place_beside_residents(
        &self,
        capacity: &Capacity,
        owner: &Name,
        need: &Need,
    ) -> Option<(Vec<usize>, Load)> {
        let mut load = Load::none(capacity);
        self.residents.values().for_each(|resident| load.add(resident));
        if need.presence == Presence::Resident && *owner != Name::admin() {
            load.add(&load.place(capacity, need)?.1);
            self.residents.get(owner).inspect(|own| load.add(own));
        }
        load.place(capacity, need)
    }
}

/// A place in the queue, which is given up when this is dropped.
pub struct Ticket {
    admission: Arc<Admission>,
    lane: Lane,
    number: u64,
    granted: oneshot::Receiver<Reservation>,
    is_used: bool,
}

impl Ticket {
    /// The reservation, if there was no need to wait.
    pub fn redeem(mut self) -> Result<Reservation, Self> {
        let granted = self.granted.try_recv();
        self.is_used = granted.is_ok();
        granted.map_err(|_| self)
    }

    pub async fn wait(mut self) -> Reservation {
        let reservation = (&mut self.granted).await.expect("only its ticket removes a waiter");
        self.is_used = true;
        reservation
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.is_used {
            return;
        }
        self.admission.change(|queue| {
            let lanes = turn_of(&mut queue.waiting, &self.lane.owner);
            turn_of(lanes, &self.lane.deployment).retain(|waiter| waiter.number != self.number);
            lanes.retain(|(_, waiters)| !waiters.is_empty());
            queue.waiting.retain(|(_, lanes)| !lanes.is_empty());
        });
    }
}

/// Memory and devices, which are given back when this is dropped.
pub struct Reservation {
    admission: Arc<Admission>,
    pub devices: Vec<DeviceId>,
    load: Load,
    resident: Option<Name>,
    /// Cancelled once it has been given back.
    pub released: CancellationToken,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.admission.change(|queue| {
            queue.load.subtract(&self.load);
            if let Some(own) =
                self.resident.as_ref().and_then(|owner| queue.residents.get_mut(owner))
            {
                own.subtract(&self.load);
                queue.residents.retain(|_, load| load.runs > 0);
            }
        });
        self.released.cancel();
    }
}
