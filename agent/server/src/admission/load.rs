//! Sums of reservations, and whether another fits beside them.

use offhost_api::{Description, DeviceId};

use super::{Capacity, DeviceCapacity, Need, Presence};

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

/// Where a run would go on one machine.
pub struct Placement {
    pub devices: Vec<DeviceId>,
    /// How far down its preferences those are, all together.
    pub rank: usize,
    /// The runs that work on those already, in thousandths for each core or GPU.
    pub crowding: u64,
    pub added: Load,
}

impl Load {
    pub fn none(capacity: &Capacity) -> Self {
        Self { runs: 0, memory: 0, devices: vec![DeviceLoad::default(); capacity.devices.len()] }
    }

    /// Picks a device for each wish: the least loaded one of the first preference that has room.
    pub fn place(&self, capacity: &Capacity, need: &Need) -> Option<Placement> {
        if !has_room(self.runs, need.runs, capacity.runs)
            || !has_room(self.memory, need.memory, capacity.memory)
            || !need.folders.iter().all(|grant| capacity.allows(grant))
        {
            return None;
        }
        let mut added = Self { runs: need.runs, memory: need.memory, ..Self::none(capacity) };
        let (mut devices, mut rank, mut crowding) = (Vec::new(), 0, 0);
        let memory_on = |device: usize| {
            need.device_memory + need.runs * capacity.devices[device].description.context_bytes
        };
        for wish in &need.devices {
            let ranked = (0..capacity.devices.len()).filter_map(|device| {
                let DeviceCapacity { description, memory: room } = &capacity.devices[device];
                let (before, own) = (self.devices[device], added.devices[device]);
                let is_open = match need.presence {
                    Presence::Resident => true,
                    Presence::Shared => before.exclusive == 0,
                    Presence::Exclusive => before.working == 0,
                };
                let has_context = !description.is_exclusive_process
                    || has_room(before.processes + own.processes, need.runs, 1);
                let (taken, room) = match description.id.family.is_on_host() {
                    true => (self.memory + added.memory, capacity.memory),
                    false => (before.memory + own.memory, *room),
                };
                let load = (own.memory + own.working, before.working, before.memory);
                let fits = is_open && has_context && has_room(taken, memory_on(device), room);
                Some((fits.then(|| wish.rank(description))??, load, device))
            });
            let (own_rank, _, device) = ranked.min()?;
            let Description { id, compute_units, .. } = capacity.devices[device].description;
            added.devices[device].memory += memory_on(device);
            added.devices[device].processes += need.runs;
            added.devices[device].working += u64::from(need.presence != Presence::Resident);
            added.devices[device].exclusive += u64::from(need.presence == Presence::Exclusive);
            if id.family.is_on_host() {
                added.memory += need.device_memory;
            }
            devices.push(id);
            rank += own_rank;
            let units = if id.family.is_on_host() { compute_units.max(1) } else { 1 };
            crowding += 1000 * self.devices[device].working / u64::from(units);
        }
        Some(Placement { devices, rank, crowding, added })
    }

    /// How many runs with the same need there is room for. It counts no further than `most`.
    pub fn room_for(&self, capacity: &Capacity, need: &Need, most: usize) -> usize {
        let Some(Placement { added: mut load, .. }) = self.place(capacity, need) else { return 0 };
        load.add(self);
        let place = |_: &_| load.place(capacity, need).map(|it| load.add(&it.added)).is_some();
        1 + (1..most).take_while(place).count()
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
