//! The limit on compilers, each of which may take gigabytes.

use std::time::Duration;

use anyhow::ensure;
use offhost_sandbox::Stop;
use parking_lot::{Condvar, Mutex};

use offhost_api::Name;

const MAX_COMPILERS: usize = 2;
const CHECK_STOP_EVERY: Duration = Duration::from_millis(50);

/// An owner gets one compiler at a time, so that no one takes them all.
#[derive(Default)]
pub struct Compilers {
    owners_at_work: Mutex<Vec<Name>>,
    released: Condvar,
}

/// The right to compile, until it is dropped.
pub struct Turn<'a>(&'a Compilers, Name);

impl Compilers {
    pub fn await_turn(&self, owner: Name, stop: &Stop) -> anyhow::Result<Turn<'_>> {
        let mut at_work = self.owners_at_work.lock();
        while at_work.len() == MAX_COMPILERS || at_work.contains(&owner) {
            ensure!(!stop.is_requested(), "cancelled while compiling");
            self.released.wait_for(&mut at_work, CHECK_STOP_EVERY);
        }
        at_work.push(owner.clone());
        Ok(Turn(self, owner))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.owners_at_work.lock().retain(|owner| *owner != self.1);
        self.0.released.notify_all();
    }
}
