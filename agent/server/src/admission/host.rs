//! One machine as admission sees it: what it has, and what is reserved there.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Capacity, Lane, Load, Need};

/// Which work a machine takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Open,
    /// None for now, but what it has stays there.
    Paused,
    /// Only requests to its services, and those are to move elsewhere.
    Closed,
}

pub struct Held {
    pub lane: Lane,
    pub load: Load,
    /// Whether it never ends by itself.
    pub is_lasting: bool,
}

pub struct Host {
    pub capacity: Arc<Capacity>,
    pub in_use: Load,
    /// The part of that which never ends by itself.
    pub lasting: Load,
    /// Cancelled while it is closed, and once it is gone.
    pub withdrawn: CancellationToken,
    standing: Standing,
    held: BTreeMap<u64, Held>,
}

impl Host {
    pub fn new(capacity: Arc<Capacity>, standing: Standing) -> Self {
        let (in_use, lasting) = (Load::none(&capacity), Load::none(&capacity));
        let (withdrawn, held) = Default::default();
        Self { capacity, in_use, lasting, withdrawn, standing, held }
    }

    pub fn set_standing(&mut self, standing: Standing) {
        self.standing = standing;
        match standing {
            Standing::Closed => self.withdrawn.cancel(),
            _ if self.withdrawn.is_cancelled() => self.withdrawn = CancellationToken::new(),
            _ => {}
        }
    }

    pub fn takes(&self, need: &Need) -> bool {
        match self.standing {
            Standing::Open => true,
            Standing::Paused => false,
            Standing::Closed => need.runs == 0,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.standing == Standing::Closed
    }

    pub fn held(&self) -> impl Iterator<Item = &Held> {
        self.held.values()
    }

    /// The numbers of the reservations of a service's replicas, in order.
    pub fn replicas(&self, lane: &Lane) -> impl Iterator<Item = u64> {
        let replicas =
            self.held.iter().filter(move |(_, held)| held.is_lasting && held.lane == *lane);
        replicas.map(|(&number, _)| number)
    }

    /// The reservations are identified by their numbers.
    pub fn change_held(&mut self, change: impl FnOnce(&mut BTreeMap<u64, Held>)) {
        change(&mut self.held);
        (self.in_use, self.lasting) = (self.sum(|_| true), self.sum(|held| held.is_lasting));
    }

    pub fn sum(&self, counts: impl Fn(&Held) -> bool) -> Load {
        let mut sum = Load::none(&self.capacity);
        self.held().filter(|held| counts(held)).for_each(|held| sum.add(&held.load));
        sum
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.withdrawn.cancel();
    }
}
