//! Clauses, and the calls that take lists of them.

use crate::list::{List, Origin};
use crate::sys::{MapFlags, call};
use crate::{Borrowed, Data, DataMut, Queue, Result};

/// Data, and the directions in which to copy it. Its name and source line appear in errors and
/// reports.
///
/// Copies happen when a mapping is created and when it ends. If the data is already mapped, only
/// its reference count changes.
#[must_use = "a clause does nothing until it is passed to a call"]
pub struct Clause<D> {
    pub(crate) data: D,
    pub(crate) origin: Origin,
    /// It includes `FROM` only if `D` is `DataMut`.
    pub(crate) flags: MapFlags,
}

/// Copies the data to the device.
#[track_caller]
pub fn to<D: Data>(name: &'static str, data: D) -> Clause<D> {
    Clause { data, origin: Origin::here(name), flags: MapFlags::TO }
}

/// Copies the data back from the device. The device's copy starts uninitialised.
#[track_caller]
pub fn from<D: DataMut>(name: &'static str, data: D) -> Clause<D> {
    Clause { data, origin: Origin::here(name), flags: MapFlags::FROM }
}

/// Copies the data to the device, and back.
#[track_caller]
pub fn to_from<D: DataMut>(name: &'static str, data: D) -> Clause<D> {
    Clause { data, origin: Origin::here(name), flags: MapFlags::TO | MapFlags::FROM }
}

/// Copies nothing: it allocates on entry, and releases on exit.
#[track_caller]
pub fn alloc<D: Data>(name: &'static str, data: D) -> Clause<D> {
    Clause { data, origin: Origin::here(name), flags: MapFlags::empty() }
}

impl<D> Clause<D> {
    /// Copies even if the data is already mapped, or stays mapped.
    pub fn always(self) -> Self {
        self.with(MapFlags::ALWAYS)
    }

    /// Fails unless the data is mapped already.
    pub fn present(self) -> Self {
        self.with(MapFlags::PRESENT)
    }

    /// On exit, undoes every enter that did not `hold`.
    pub fn delete(self) -> Self {
        self.with(MapFlags::DELETE)
    }

    /// Keeps the data mapped even if other code deletes it.
    pub fn hold(self) -> Self {
        self.with(MapFlags::HOLD)
    }

    fn with(self, flag: MapFlags) -> Self {
        Self { flags: self.flags | flag, ..self }
    }
}

/// A [`Clause`] that borrows its data, or a tuple of them that takes effect as one step.
pub trait Clauses {
    #[doc(hidden)]
    fn add_to(&mut self, list: &mut List);
}

impl<D: Borrowed> Clauses for Clause<D> {
    #[inline]
    fn add_to(&mut self, list: &mut List) {
        self.list(list);
    }
}

impl<D: Data> Clause<D> {
    #[inline]
    pub(crate) fn list(&mut self, list: &mut List) {
        list.add(self.origin, self.flags, self.data.target());
        self.data.expose();
    }
}

/// These map data without a scope, as with OpenMP's `enter data`. The guest must keep the data in
/// place until the exit. With [`Queue::map`], the borrow checker ensures that.
impl Queue {
    /// Maps data until a matching [`Self::exit`].
    #[inline]
    pub fn enter(&self, mut clauses: impl Clauses) -> Result<()> {
        self.step(Step::Enter, |list| clauses.add_to(list))
    }

    /// Undoes one [`Self::enter`]. Data that is not mapped is ignored.
    #[inline]
    pub fn exit(&self, mut clauses: impl Clauses) -> Result<()> {
        self.step(Step::Exit, |list| clauses.add_to(list))
    }

    /// Copies mapped data, or a part of it, now. Data that is not mapped is ignored.
    #[inline]
    pub fn update(&self, mut clauses: impl Clauses) -> Result<()> {
        self.step(Step::Update, |list| clauses.add_to(list))
    }

    #[inline]
    pub(crate) fn step(&self, step: Step, fill: impl FnOnce(&mut List)) -> Result<()> {
        let (connection, queue) = (self.connection(), self.handle());
        let mut list = connection.list.borrow_mut();
        list.reset(matches!(step, Step::Update));
        fill(&mut list);
        let (items, count) = list.items();
        match step {
            Step::Enter => call!(connection, map_enter(queue, items, count)),
            Step::Exit => call!(connection, map_exit(queue, items, count)),
            Step::Update => call!(connection, map_update(queue, items, count)),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Step {
    Enter,
    Exit,
    Update,
}
