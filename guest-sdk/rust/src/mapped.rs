//! A mapping as a value.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use crate::clause::Step;
use crate::list::{List, Origin};
use crate::sys::{MapFlags, address_of, call};
use crate::{Clause, Data, DataMut, Mappable, Queue, Result};

/// Data that is mapped for as long as this lives. Pass `&mapped` to a kernel as its pointer.
///
/// It dereferences to the guest's copy, which changes only with [`Self::update_guest`] and at the
/// end. Dropping it is [`Self::unmap`] without the result, and panics if data is lost unannounced.
#[must_use = "the mapping ends when this is dropped"]
pub struct Mapped<D: Data> {
    queue: Queue,
    /// `None` once it has ended.
    clause: Option<Clause<D>>,
    ending: Ending,
}

pub enum Ending {
    Exit,
    /// With what keeps the device memory alive.
    Disassociate {
        _memory: Rc<dyn Any>,
    },
    /// A global stays bound until its program is unloaded.
    Unload {
        _program: Rc<dyn Any>,
    },
}

impl Queue {
    /// Maps data, with all that it points to, for as long as the result lives.
    #[inline]
    pub fn map<D: Data>(&self, mut clause: Clause<D>) -> Result<Mapped<D>> {
        self.step(Step::Enter, |list| clause.list(list))?;
        Ok(Mapped::new(self.clone(), clause, Ending::Exit))
    }
}

impl<D: Data> Mapped<D> {
    pub(crate) fn new(queue: Queue, clause: Clause<D>, ending: Ending) -> Self {
        Self { queue, clause: Some(clause), ending }
    }

    /// Copies the guest's copy to the device.
    pub fn update_device(&self) -> Result<()> {
        self.queue.step(Step::Update, |list| self.add_present(list, MapFlags::TO))
    }

    /// Waits for the mapping's queue, and copies the device's copy to the guest.
    pub fn update_guest(&mut self) -> Result<()>
    where
        D: DataMut,
    {
        let clause = self.clause.as_mut().expect("it has not ended");
        self.queue.step(Step::Update, |list| {
            list.add(clause.origin, MapFlags::FROM | MapFlags::PRESENT, clause.data.target());
            clause.data.expose();
        })
    }

    /// Changes the guest's copy, and copies all of it to the device.
    ///
    /// This is how data with pointers is changed. Where an [`Array`](crate::Array) was replaced,
    /// the data is mapped afresh.
    pub fn modify(&mut self, change: impl FnOnce(&mut D::Target)) -> Result<()>
    where
        D: DataMut,
    {
        let before = self.layout();
        change(self.clause.as_mut().expect("it has not ended").data.target_mut());
        if self.layout() == before {
            return self.update_device();
        }
        let Clause { origin, flags, .. } = *self.clause();
        let hold = flags & MapFlags::HOLD;
        let release = |&[begin, length, _]: &[u64; 3]| origin.item(hold, begin, length);
        self.queue.step(Step::Exit, |list| list.items.extend(before.iter().map(release)))?;
        let flags = hold | MapFlags::TO | MapFlags::ALWAYS;
        self.queue.step(Step::Enter, |list| list.add(origin, flags, &**self))
    }

    /// The address, length and slot of each of the data's allocations.
    fn layout(&self) -> Vec<[u64; 3]> {
        let mut list = List::default();
        list.add(self.origin(), MapFlags::TO, &**self);
        list.items.iter().map(|item| [item.begin, item.length, item.slot]).collect()
    }

    /// Ends the mapping, with the copy that its clause asks for, and gives the data back.
    pub fn unmap(mut self) -> Result<D> {
        let mut clause = self.clause.take().expect("it has not ended");
        self.end(&mut clause).map(|()| clause.data)
    }

    pub(crate) fn origin(&self) -> Origin {
        self.clause().origin
    }

    pub(crate) fn queue(&self) -> &Queue {
        &self.queue
    }

    fn add_present(&self, list: &mut List, direction: MapFlags) {
        list.add(self.origin(), direction | MapFlags::PRESENT, &**self);
    }

    fn clause(&self) -> &Clause<D> {
        self.clause.as_ref().expect("it has not ended")
    }

    #[inline]
    fn end(&self, clause: &mut Clause<D>) -> Result<()> {
        match &self.ending {
            Ending::Exit => self.queue.step(Step::Exit, |list| clause.list(list)),
            Ending::Disassociate { .. } => {
                call!(self.queue.connection(), map_disassociate(address_of(clause.data.target())))
            }
            Ending::Unload { .. } => Ok(()),
        }
    }
}

impl<D: Data> Drop for Mapped<D> {
    #[inline]
    fn drop(&mut self) {
        let Some(mut clause) = self.clause.take() else { return };
        let connection = self.queue.connection();
        if !clause.flags.contains(MapFlags::FROM) || connection.loss_is_known.get() {
            return connection.clean_up(|_| self.end(&mut clause));
        }
        if let Err(error) = self.end(&mut clause)
            && !std::thread::panicking()
        {
            panic!("`{}` was not copied back: {error}", clause.origin.name);
        }
    }
}

impl<D: Data> Deref for Mapped<D> {
    type Target = D::Target;

    #[inline]
    fn deref(&self) -> &D::Target {
        self.clause().data.target()
    }
}

impl<D: DataMut> DerefMut for Mapped<D> {
    fn deref_mut(&mut self) -> &mut D::Target {
        const { assert!(D::Target::IS_PLAIN, "mapped data with pointers is changed with `modify`") };
        self.clause.as_mut().expect("it has not ended").data.target_mut()
    }
}
