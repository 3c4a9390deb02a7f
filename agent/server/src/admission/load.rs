//! What runs need, what the machine has, and whether the one fits in the other.

use offhost_api::DeviceId;

use offhost_api::{DeviceChoice, Name};

/// The runs of one owner and one deployment, which keep their order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    pub owner: Name,
    pub deployment: Name,
}

/// How a reservation uses its devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It only keeps memory there, and for as long as it likes: a service between requests.
    Resident,
    /// It works there.
    Shared,
    /// It works there alone.
    Exclusive,
}

#[derive(Clone, Debug)]
pub struct Need {
    pub runs: u64,
    pub memory: u64,
    /// On each device.
    pub device_memory: u64,
    pub devices: Vec<DeviceChoice>,
    pub presence: Presence,
}

#[derive(Debug)]
pub struct Capacity {
    pub runs: u64,
    /// For guests and the CPU device together.
    pub memory: u64,
    pub devices: Vec<DeviceCapacity>,
}

#[derive(Clone, Copy, Debug)]
pub struct DeviceCapacity {
    pub id: DeviceId,
    /// The device's memory, less that of its warm processes.
    pub memory: u64,
    /// The memory of each run's context, which comes on top of the run's limit.
    pub context_memory: u64,
    /// Whether its driver admits only one process at a time.
    pub is_exclusive_process: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceLoad {
    pub memory: u64,
    pub working: u64,
    exclusive: u64,
    processes: u64,
}

/// A sum of reservations.
#[derive(Clone, Debug)]
pub struct Load {
    pub runs: u64,
    pub memory: u64,
    /// In the order of the capacity's.
    pub devices: Vec<DeviceLoad>,
}

impl Load {
    pub fn none(capacity: &Capacity) -> Self {
        Self { runs: 0, memory: 0, devices: vec![DeviceLoad::default(); capacity.devices.len()] }
    }

    /// Picks a device for each choice: the least loaded one of the first preference that has room.
    /// Returns their positions, and the load that they add.
    pub fn place(&self, capacity: &Capacity, need: &Need) -> Option<(Vec<usize>, Self)> {
        let mut added = Self { runs: need.runs, memory: need.memory, ..Self::none(capacity) };
        let mut chosen = Vec::new();
        let memory_on = |device: usize| {
            need.device_memory + need.runs * capacity.devices[device].context_memory
        };
        for choice in &need.devices {
            let ranked =
                (0..capacity.devices.len()).filter_map(|device| {
                    let DeviceCapacity { id, memory: room, is_exclusive_process, .. } =
                        capacity.devices[device];
                    let (before, own) = (self.devices[device], added.devices[device]);
                    let is_open = match need.presence {
                        Presence::Resident => true,
                        Presence::Shared => before.exclusive == 0,
                        Presence::Exclusive => before.working == 0,
                    };
                    let has_context = !is_exclusive_process
                        || has_room(before.processes + own.processes, need.runs, 1);
                    let (taken, room) = match id.family.is_on_host() {
                        true => (self.memory + added.memory, capacity.memory),
                        false => (before.memory + own.memory, room),
                    };
                    let load = (own.memory + own.working, before.working, before.memory);
                    (is_open && has_context && has_room(taken, memory_on(device), room))
                        .then_some((choice.rank(id)?, load, device))
                });
            let (.., device) = ranked.min()?;
            added.devices[device].memory += memory_on(device);
            added.devices[device].processes += need.runs;
            added.devices[device].working += u64::from(need.presence != Presence::Resident);
            added.devices[device].exclusive += u64::from(need.presence == Presence::Exclusive);
            if capacity.devices[device].id.family.is_on_host() {
                added.memory += need.device_memory;
            }
            chosen.push(device);
        }
        let fits = has_room(self.runs, added.runs, capacity.runs)
            && has_room(self.memory, added.memory, capacity.memory);
        fits.then_some((chosen, added))
    }

    /// Whether there is room for this many runs with the same need.
    pub fn has_room_for(&self, capacity: &Capacity, need: &Need, times: usize) -> bool {
        let mut load = self.clone();
        (0..times).all(|_| load.place(capacity, need).map(|(_, added)| load.add(&added)).is_some())
    }

    pub fn add(&mut self, other: &Self) {
        self.runs += other.runs;
        self.memory += other.memory;
        for (sum, part) in self.devices.iter_mut().zip(&other.devices) {
            sum.memory += part.memory;
            sum.working += part.working;
            sum.exclusive += part.exclusive;
            sum.processes += part.processes;
        }
    }
}

/// Earmarks for waiting runs may exceed the capacity. That must not block a run that needs none of
/// this resource.
fn has_room(taken: u64, wanted: u64, room: u64) -> bool {
    wanted == 0 || taken + wanted <= room
}
