//! The order of waiters, and the choice among them.

use std::collections::{BTreeMap, VecDeque};

use offhost_api::{DeviceChoice, DeviceId, Name};

use super::host::{Held, Host};
use super::load::Placement;
use super::{Lane, Load, Need, Presence};

/// A lane or a token with this many runs in progress must leave room for another's run.
const BUSY_RUNS: usize = 4;

/// A node's name, or none for this process's own machine.
pub type HostName = Option<Name>;

struct Waiter<T> {
    number: u64,
    lane: Lane,
    need: Need,
    token: T,
}

/// Those whose turn comes first are in front.
type Turns<K, T> = VecDeque<(K, T)>;
/// A deployment, and for its requests their instance's node and devices. Those must wait neither
/// behind its next instance, nor behind a replica that is held up elsewhere.
type LaneKey = (Name, Option<(HostName, Vec<DeviceChoice>)>);
type Lanes<T> = Turns<LaneKey, VecDeque<Waiter<T>>>;

/// For each machine that has earmarks, its load including them.
type Earmarked<'a> = BTreeMap<&'a HostName, Load>;

/// A reservation that has been made.
pub struct Granted {
    pub number: u64,
    pub host: HostName,
    pub devices: Vec<DeviceId>,
}

/// `T` is the channel on which a waiter is notified. Dropping it tells the waiter that it will
/// never be admitted.
pub struct Queue<T> {
    pub hosts: BTreeMap<HostName, Host>,
    /// No one is admitted meanwhile.
    pub is_frozen: bool,
    waiting: Turns<Name, Lanes<T>>,
    tickets: u64,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { hosts: BTreeMap::new(), is_frozen: false, waiting: Turns::new(), tickets: 0 }
    }
}

fn turn_of<K: PartialEq, T: Default>(turns: &mut Turns<K, T>, key: K) -> &mut T {
    let position = turns.iter().position(|(other, _)| *other == key).unwrap_or_else(|| {
        turns.push_back((key, T::default()));
        turns.len() - 1
    });
    &mut turns[position].1
}

impl<T> Queue<T> {
    /// Returns the waiter's number.
    pub fn add(&mut self, lane: Lane, need: Need, token: T) -> u64 {
        self.tickets += 1;
        let lanes = turn_of(&mut self.waiting, lane.owner.clone());
        let devices = || need.devices.iter().map(|wish| wish.choice.clone()).collect();
        let instance = (need.runs == 0).then(|| (need.node.clone(), devices()));
        turn_of(lanes, (lane.deployment.clone(), instance)).push_back(Waiter {
            number: self.tickets,
            lane,
            need,
            token,
        });
        self.tickets
    }

    pub fn withdraw(&mut self, number: u64) {
        self.trim(|waiters| waiters.retain(|waiter| waiter.number != number));
    }

    /// Admits the next waiter, whose number now identifies its reservation.
    pub fn admit_one(&mut self) -> Option<(Granted, T)> {
        if self.is_frozen {
            return None;
        }
        self.turn_away_hopeless();
        let (owner_at, lane_at, (host, placement)) = self.find_next()?;
        let (owner, mut lanes) = self.waiting.remove(owner_at)?;
        let (key, mut waiters) = lanes.remove(lane_at)?;
        let Waiter { number, lane, need, token } = waiters.pop_front()?;
        lanes.extend((!waiters.is_empty()).then_some((key, waiters)));
        self.waiting.extend((!lanes.is_empty()).then_some((owner, lanes)));
        Some((self.hold(number, host, lane, &need, placement)?, token))
    }

    /// Reserves for a run that is on a node already, whether there is room or not.
    pub fn adopt(&mut self, host: HostName, lane: Lane, need: &Need) -> Option<Granted> {
        let capacity = &self.hosts.get(&host)?.capacity;
        let placement = Load::none(capacity).place(capacity, need)?;
        self.tickets += 1;
        self.hold(self.tickets, host, lane, need, placement)
    }

    /// Reserves a second place for a replica that shares its node with others, if some node that is as
    /// suitable has fewer and no one is waiting. Only a node's latest replica moves, so one at a time.
    pub fn spread(
        &mut self,
        from: &HostName,
        number: u64,
        lane: Lane,
        need: &Need,
    ) -> Option<Granted> {
        let host = self.hosts.get(from).filter(|_| self.waiting.is_empty() && !self.is_frozen)?;
        let here: Vec<_> = host.replicas(&lane).collect();
        if here.len() < 2 || here.last() != Some(&number) {
            return None;
        }
        let rank = Load::none(&host.capacity).place(&host.capacity, need)?.rank;
        let (to, placement) = self.place(&Earmarked::new(), &lane, need)?;
        if placement.rank > rank || self.hosts[&to].replicas(&lane).count() + 1 >= here.len() {
            return None;
        }
        self.tickets += 1;
        self.hold(self.tickets, to, lane, need, placement)
    }

    fn hold(
        &mut self,
        number: u64,
        host: HostName,
        lane: Lane,
        need: &Need,
        Placement { devices, added, .. }: Placement,
    ) -> Option<Granted> {
        let held = Held { lane, load: added, is_lasting: need.presence == Presence::Resident };
        self.hosts.get_mut(&host)?.change_held(|all| _ = all.insert(number, held));
        Some(Granted { number, host, devices })
    }

    /// A single machine will never have room for what does not fit beside its services. A pool may
    /// gain a node.
    fn turn_away_hopeless(&mut self) {
        let Some(own) = self.hosts.get(&None) else { return };
        let (capacity, lasting) = (own.capacity.clone(), own.lasting.clone());
        let is_hopeless = |first: &mut Waiter<T>| lasting.place(&capacity, &first.need).is_none();
        self.trim(|waiters| while waiters.pop_front_if(is_hopeless).is_some() {});
    }

    fn trim(&mut self, mut trim: impl FnMut(&mut VecDeque<Waiter<T>>)) {
        self.waiting.retain_mut(|(_, lanes)| {
            lanes.iter_mut().for_each(|(_, waiters)| trim(waiters));
            lanes.retain(|(_, waiters)| !waiters.is_empty());
            !lanes.is_empty()
        });
    }

    fn find_next(&self) -> Option<(usize, usize, (HostName, Placement))> {
        let mut earmarked = Earmarked::new();
        for (owner_at, (owner, lanes)) in self.waiting.iter().enumerate() {
            let mut earmarked_for_owner = earmarked.clone();
            for (lane_at, (_, waiters)) in lanes.iter().enumerate() {
                let Waiter { lane, need, .. } = waiters.front()?;
                if !self.leaves_room(lane, need) {
                    continue;
                }
                if let Some(placed) = self.place(&earmarked_for_owner, lane, need) {
                    return Some((owner_at, lane_at, placed));
                }
                let Some((name, host, eventual)) = self.soonest_free(&earmarked_for_owner, need)
                else {
                    continue;
                };
                earmarked_for_owner.entry(name).or_insert(host.in_use.clone()).add(&eventual);
                // An owner who waits for their own runs holds up no one else meanwhile.
                let own = host.sum(|held| held.is_lasting || held.lane.owner == *owner);
                if own.place(&host.capacity, need).is_some() {
                    earmarked.entry(name).or_insert(host.in_use.clone()).add(&eventual);
                }
            }
        }
        None
    }

    fn candidates(&self, need: &Need) -> impl Iterator<Item = (&HostName, &Host)> {
        let hosts = match need.node {
            Some(_) => self.hosts.range(&need.node..=&need.node),
            None => self.hosts.range::<HostName, _>(..),
        };
        hosts.filter(|(_, host)| host.takes(need))
    }

    /// Of the machines with room, it picks the one with the most preferred devices, then the one with
    /// the fewest replicas of a service, and then the least loaded.
    fn place(
        &self,
        earmarked: &Earmarked<'_>,
        lane: &Lane,
        need: &Need,
    ) -> Option<(HostName, Placement)> {
        let options = self.candidates(need).filter_map(|(name, host)| {
            let load = earmarked.get(name).unwrap_or(&host.in_use);
            let placement = load.place(&host.capacity, need)?;
            let replicas = match need.presence {
                Presence::Resident => host.replicas(lane).count(),
                _ => 0,
            };
            Some(((placement.rank, replicas, placement.crowding, load.memory), name, placement))
        });
        options.min_by_key(|(order, ..)| *order).map(|(_, name, placed)| (name.clone(), placed))
    }

    /// The machine on which to earmark a need, and the load that it will add. An earmarked machine only
    /// gets emptier, so the choice changes only for one that is emptier still.
    fn soonest_free<'a>(
        &'a self,
        earmarked: &Earmarked<'_>,
        need: &Need,
    ) -> Option<(&'a HostName, &'a Host, Load)> {
        let mut best = None;
        for (name, host) in self.candidates(need) {
            let load = earmarked.get(name).unwrap_or(&host.in_use);
            let passing = (load.memory - host.lasting.memory, load.runs - host.lasting.runs);
            if best.as_ref().is_none_or(|(least, _)| passing < *least)
                && let Some(eventual) = host.lasting.place(&host.capacity, need)
            {
                best = Some((passing, (name, host, eventual.added)));
            }
        }
        best.map(|(_, best)| best)
    }

    /// Whether a job would leave the room that its lane and its token have to spare.
    fn leaves_room(&self, lane: &Lane, need: &Need) -> bool {
        if need.runs == 0 || need.presence != Presence::Shared {
            return true;
        }
        let is_busy = |counts: &dyn Fn(&Lane) -> bool| {
            let held = self.hosts.values().flat_map(Host::held);
            let mut runs = held.filter(|it| !it.is_lasting && it.load.runs > 0 && counts(&it.lane));
            runs.nth(BUSY_RUNS - 1).is_some()
        };
        let is_token = lane.owner != Name::admin();
        let spare = usize::from(is_busy(&|other| other == lane))
            + usize::from(is_token && is_busy(&|other| other.owner == lane.owner));
        let places =
            |(_, host): (_, &Host)| 0..host.in_use.room_for(&host.capacity, need, 1 + spare);
        spare == 0 || self.candidates(need).flat_map(places).nth(spare).is_some()
    }
}
