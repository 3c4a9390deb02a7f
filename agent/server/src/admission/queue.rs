//! The order of waiters, and the choice among them.

use std::collections::{BTreeMap, VecDeque};

use super::{Capacity, Lane, Load, Need, Presence};
use offhost_api::Name;

/// A lane or a token with this many runs in progress must leave room for another's run.
const BUSY_RUNS: u64 = 4;

pub struct Held {
    pub lane: Lane,
    load: Load,
    /// Whether it never ends by itself.
    pub is_lasting: bool,
}

struct Waiter<T> {
    number: u64,
    lane: Lane,
    need: Need,
    token: T,
}

/// Those whose turn comes first are in front.
type Turns<K, T> = VecDeque<(K, T)>;
/// A deployment, and whether these are its requests, which must not wait behind its next instance.
type LaneKey = (Name, bool);
type Lanes<T> = Turns<LaneKey, VecDeque<Waiter<T>>>;

/// `T` is the channel on which a waiter is notified. Dropping it tells the waiter that it will
/// never be admitted.
pub struct Queue<T> {
    pub held: BTreeMap<u64, Held>,
    waiting: Turns<Name, Lanes<T>>,
    tickets: u64,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { held: BTreeMap::new(), waiting: Turns::new(), tickets: 0 }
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
    pub fn sum(&self, capacity: &Capacity, counts: impl Fn(&Held) -> bool) -> Load {
        let mut sum = Load::none(capacity);
        self.held.values().filter(|held| counts(held)).for_each(|held| sum.add(&held.load));
        sum
    }

    /// Returns the waiter's number.
    pub fn add(&mut self, lane: Lane, need: Need, token: T) -> u64 {
        self.tickets += 1;
        let lanes = turn_of(&mut self.waiting, lane.owner.clone());
        turn_of(lanes, (lane.deployment.clone(), need.runs == 0)).push_back(Waiter {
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

    /// Admits the next waiter. Returns its number, which now identifies its reservation, with its
    /// devices and its channel.
    pub fn admit_one(&mut self, capacity: &Capacity) -> Option<(u64, Vec<usize>, T)> {
        let lasting = self.sum(capacity, |held| held.is_lasting);
        self.trim(|waiters| {
            while waiters
                .pop_front_if(|first| lasting.place(capacity, &first.need).is_none())
                .is_some()
            {}
        });

        let (owner_at, lane_at, (devices, load)) = self.find_next(capacity, &lasting)?;
        let (owner, mut lanes) = self.waiting.remove(owner_at)?;
        let (key, mut waiters) = lanes.remove(lane_at)?;
        let Waiter { number, lane, need, token } = waiters.pop_front()?;
        lanes.extend((!waiters.is_empty()).then_some((key, waiters)));
        self.waiting.extend((!lanes.is_empty()).then_some((owner, lanes)));
        self.held
            .insert(number, Held { lane, load, is_lasting: need.presence == Presence::Resident });
        Some((number, devices, token))
    }

    fn trim(&mut self, mut trim: impl FnMut(&mut VecDeque<Waiter<T>>)) {
        self.waiting.retain_mut(|(_, lanes)| {
            lanes.iter_mut().for_each(|(_, waiters)| trim(waiters));
            lanes.retain(|(_, waiters)| !waiters.is_empty());
            !lanes.is_empty()
        });
    }

    fn find_next(
        &self,
        capacity: &Capacity,
        lasting: &Load,
    ) -> Option<(usize, usize, (Vec<usize>, Load))> {
        let in_use = self.sum(capacity, |_| true);
        let mut earmarked = in_use.clone();
        for (owner_at, (owner, lanes)) in self.waiting.iter().enumerate() {
            let own = self.sum(capacity, |held| held.is_lasting || held.lane.owner == *owner);
            let mut earmarked_for_owner = earmarked.clone();
            for (lane_at, (_, waiters)) in lanes.iter().enumerate() {
                let Waiter { lane, need, .. } = waiters.front()?;
                let spare = self.places_to_spare(lane, need);
                if spare > 0 && !in_use.has_room_for(capacity, need, 1 + spare) {
                    continue;
                }
                if let Some(placed) = earmarked_for_owner.place(capacity, need) {
                    return Some((owner_at, lane_at, placed));
                }
                let (_, eventual) = lasting.place(capacity, need)?;
                earmarked_for_owner.add(&eventual);
                // An owner who waits for their own runs holds up no one else meanwhile.
                if own.place(capacity, need).is_some() {
                    earmarked.add(&eventual);
                }
            }
        }
        None
    }

    /// How many runs like its own a job must leave room for.
    fn places_to_spare(&self, lane: &Lane, need: &Need) -> usize {
        if need.runs == 0 || need.presence != Presence::Shared {
            return 0;
        }
        let is_busy = |counts: &dyn Fn(&Lane) -> bool| {
            self.held
                .values()
                .filter(|held| !held.is_lasting && counts(&held.lane))
                .map(|held| held.load.runs)
                .sum::<u64>()
                >= BUSY_RUNS
        };
        let is_token = lane.owner != Name::admin();
        usize::from(is_busy(&|other| other == lane))
            + usize::from(is_token && is_busy(&|other| other.owner == lane.owner))
    }
}
