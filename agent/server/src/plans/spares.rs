//! Starts workers ahead of the jobs that will use them, so that a request waits for no process.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Weak, mpsc};

use offhost_api::{JailPolicy, Kind};
use offhost_sandbox::Worker;

use super::Plan;

/// Only the plans that were used most recently keep their spare workers.
const MAX_PLANS: usize = 16;

pub struct Spares {
    wanted: mpsc::SyncSender<Weak<Plan>>,
}

impl Spares {
    /// Keeps `count` workers ready for each plan.
    pub fn start(count: usize, jail: JailPolicy) -> io::Result<Self> {
        let (wanted, wishes) = mpsc::sync_channel::<Weak<Plan>>(MAX_PLANS);
        let keep_ready = move || {
            let mut recent = VecDeque::<Weak<Plan>>::new();
            for wish in wishes {
                wish.upgrade().inspect(|plan| fill(plan, count, jail));
                recent.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&wish));
                recent.push_front(wish);
                for plan in recent.drain(recent.len().min(MAX_PLANS)..).flat_map(|it| it.upgrade())
                {
                    plan.spare_workers.lock().clear();
                }
            }
        };
        std::thread::Builder::new().name("spare workers".into()).spawn(keep_ready)?;
        Ok(Self { wanted })
    }

    /// Takes a spare worker. Starting its replacement would slow the run, so that waits for
    /// [`Self::refill`] unless no spare is left.
    pub fn take(&self, plan: &Arc<Plan>) -> Option<Worker> {
        let mut spares = plan.spare_workers.lock();
        let taken = std::iter::from_fn(|| spares.pop()).find(Worker::is_alive);
        if spares.is_empty() {
            self.refill(plan);
        }
        taken
    }

    /// A service starts rarely, so it gets no spares.
    pub fn refill(&self, plan: &Arc<Plan>) {
        if plan.definition().kind == Kind::Job {
            let _ = self.wanted.try_send(Arc::downgrade(plan));
        }
    }
}

fn fill(plan: &Plan, count: usize, jail: JailPolicy) {
    let (Some(guest), ready) = (plan.guest.get(), || plan.spare_workers.lock().len()) else {
        return;
    };
    while ready() < count {
        match Worker::start(guest, Some(plan.definition().limits.memory.0), jail) {
            Ok(worker) => plan.spare_workers.lock().insert(0, worker),
            Err(error) => return tracing::warn!(%error, "cannot keep a worker ready"),
        }
    }
}
