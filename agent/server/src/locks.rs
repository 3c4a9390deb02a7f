//! A lock for each name, which exists only while it is wanted.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

use offhost_api::Name;

#[derive(Default)]
pub struct Locks(parking_lot::Mutex<HashMap<Name, Weak<Mutex<()>>>>);

impl Locks {
    pub async fn lock(&self, name: &Name) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.0.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(name).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(name.clone(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }
}
