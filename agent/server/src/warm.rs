//! A device's processes that are started ahead, and used once.

use std::sync::{Arc, mpsc};

use offhost_api::{Description, JailPolicy};
use offhost_device::Standby;
use parking_lot::{Mutex, MutexGuard};

use crate::admission::DeviceCapacity;

pub struct Warmer {
    pub description: Description,
    /// How many processes it keeps ready.
    size: usize,
    ready: Mutex<Vec<Standby>>,
    /// Held while a process starts.
    starting: Mutex<()>,
    wanted: mpsc::SyncSender<()>,
}

impl Warmer {
    pub fn start(
        description: Description,
        jail: JailPolicy,
        warm: usize,
    ) -> std::io::Result<Arc<Self>> {
        let (wanted, wishes) = mpsc::sync_channel(1);
        // A warm process would take the only context, and so lock the run in progress out.
        let size = if description.is_exclusive_process { 0 } else { warm };
        let warmer = Arc::new(Self {
            description,
            size,
            ready: Mutex::default(),
            starting: Mutex::default(),
            wanted,
        });
        let weak = Arc::downgrade(&warmer);
        let fill =
            move || wishes.iter().map_while(|()| weak.upgrade()).for_each(|it| it.fill(jail));
        std::thread::Builder::new().name("warmer".into()).spawn(fill)?;
        warmer.refill();
        Ok(warmer)
    }

    fn fill(&self, jail: JailPolicy) {
        while self.ready() < self.size {
            let _starting = self.starting.lock();
            match offhost_sandbox::warm_up(self.description.id, jail) {
                Ok(standby) => self.ready.lock().push(standby),
                Err(error) => return tracing::warn!(%error, "cannot keep a device warm"),
            }
        }
    }

    /// The capacity of the device that admission may hand out.
    pub fn capacity(&self) -> DeviceCapacity {
        let Description { memory_bytes, context_bytes, .. } = self.description;
        let memory = memory_bytes.saturating_sub(self.size as u64 * context_bytes);
        DeviceCapacity { description: self.description.clone(), memory }
    }

    pub fn ready(&self) -> usize {
        self.ready.lock().len()
    }

    /// Takes a warm process. Starting its replacement would slow the run, so that waits for
    /// [`Self::refill`] unless none is left.
    pub fn take(&self) -> Option<Standby> {
        let mut ready = self.ready.lock();
        let taken =
            std::iter::from_fn(|| ready.pop()).find_map(|mut one| one.is_alive().then_some(one));
        if ready.is_empty() {
            self.refill();
        }
        taken
    }

    pub fn refill(&self) {
        let _ = self.wanted.try_send(());
    }

    /// No process starts on the device while the result lives.
    pub fn pause(&self) -> MutexGuard<'_, ()> {
        self.starting.lock()
    }
}
