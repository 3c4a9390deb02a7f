//! A mapping as a value.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use crate::clause::Step;
use crate::list::{List, Origin};
use crate::sys::{MapFlags, address_of, call};
use crate::{Clause, Clauses, Data, DataMut, Mappable, Queue, Result};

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
    /// With the ranges entered for data with pointers, whose arrays may be replaced meanwhile.
    Exit(Vec<(u64, u64)>),
    /// With what keeps the device memory alive.
    Disassociate { _memory: Rc<dyn Any> },
    /// A global stays bound until its program is unloaded.
    Unload { _program: Rc<dyn Any> },
}

impl Queue {
    /// Maps data, with all that it points to, for as long as the result lives.
    #[inline]
    pub fn map<D: Data>(&self, mut clause: Clause<D>) -> Result<Mapped<D>> {
        let mut entered = Vec::new();
        self.step(Step::Enter, |list| {
            clause.add_to(list);
            if !D::Target::IS_PLAIN {
                entered.extend(list.items.iter().map(|item| (item.begin, item.length)));
            }
        })?;
        Ok(Mapped::new(self.clone(), clause, Ending::Exit(entered)))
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
            Ending::Exit(entered) => self.queue.step(Step::Exit, |list| {
                let release = clause.flags & (MapFlags::HOLD | MapFlags::DELETE);
                if D::Target::IS_PLAIN || clause.flags.contains(MapFlags::FROM) {
                    clause.add_to(list);
                }
                let release = |&(begin, length)| clause.origin.item(release, begin, length);
                list.items.extend(entered.iter().map(release));
            }),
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
        self.clause.as_mut().expect("it has not ended").data.target_mut()
    }
}
