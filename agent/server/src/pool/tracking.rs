//! What the agent has heard of a run on a node, and what follows from that.

use std::time::Instant;

use offhost_api::DeviceActivity;

pub struct Tracking {
    /// When it was assigned, or its node last listed it.
    pub confirmed_at: Instant,
    /// When its node turned out to be gone, or not to have it.
    abandoned_at: Option<Instant>,
    pub may_have_begun: bool,
    /// The stream's number of its latest event.
    pub last_event: u64,
    /// Its memory on each device.
    pub memory: Vec<DeviceActivity>,
}

impl Tracking {
    pub fn new(may_have_begun: bool) -> Self {
        let (confirmed_at, memory) = (Instant::now(), Vec::new());
        Self { confirmed_at, abandoned_at: None, may_have_begun, last_event: 0, memory }
    }

    /// A heartbeat lists it.
    pub fn confirm(&mut self, memory: &[DeviceActivity]) {
        (self.confirmed_at, self.abandoned_at) = (Instant::now(), None);
        self.memory = memory.to_vec();
    }

    /// Its node will send no more about it. What it has sent may still be on its way.
    pub fn abandon(&mut self) {
        self.abandoned_at.get_or_insert_with(Instant::now);
    }

    pub fn was_abandoned_before(&self, time: Instant) -> bool {
        self.abandoned_at.is_some_and(|abandoned_at| abandoned_at < time)
    }

    pub fn note_event(&mut self, sequence: u64) {
        (self.may_have_begun, self.last_event) = (true, sequence);
    }
}
