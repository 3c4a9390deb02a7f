//! What a node's tasks share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use offhost_api::{Name, Status};
use offhost_sandbox::{Monitor, Stop};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::cache::Cache;
use crate::admission::Admission;
use crate::bus::{Attempt, Bus};
use crate::runner::Runner;
use crate::storage::Layout;

pub struct Shared {
    pub name: Name,
    pub bus: Bus,
    pub layout: Arc<Layout>,
    pub runner: Runner,
    /// The agent counts the same reservations, but only this knows when a run's processes are gone.
    pub admission: Arc<Admission>,
    pub cache: Cache,
    /// The runs whose ends are not yet reported.
    pub hosted: Mutex<HashMap<Attempt, Arc<Hosted>>>,
    pub tasks: TaskTracker,
}

/// A job or an instance, from its order until its end is reported.
#[derive(Default)]
pub struct Hosted {
    pub stop: Stop,
    pub monitor: Arc<Monitor>,
    /// The number of its latest order.
    pub last_order: AtomicU64,
    /// Whether a request is waiting for its reply.
    pub is_asked: AtomicBool,
}

impl Shared {
    pub fn hosted(&self, attempt: &Attempt) -> Option<Arc<Hosted>> {
        self.hosted.lock().get(attempt).cloned()
    }

    pub fn interrupt_all(&self, cause: &str) {
        let message = format!("interrupted, as its node `{}` {cause}", self.name);
        self.hosted.lock().values().for_each(|it| it.stop.request(Status::Interrupted, &message));
    }
}
