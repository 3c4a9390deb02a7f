//! A guard that keeps data mapped until it is dropped.

use std::any::Any;
use std::rc::Rc;

use crate::clause::Step;
use crate::list::{List, Origin};
use crate::sys::{MapFlags, Record, address_of, call};
use crate::{Clause, Data, DataMut, Error, Mappable, MappingInfo, Queue, Result};

/// Data that is mapped for as long as this lives. Pass `&mapped` to a kernel as its pointer.
///
/// While the data is mapped, the device has the current copy, and the guest cannot access its own
/// directly. [`read`], [`write`] and [`modify`] go to the device, after the work of every queue.
/// Dropping it is [`unmap`] without the result, and panics if the copy back fails with an error
/// that the guest has not yet seen.
///
/// [`read`]: Self::read
/// [`write`]: Self::write
/// [`modify`]: Self::modify
/// [`unmap`]: Self::unmap
///
/// ```compile_fail,E0608
/// fn first(mapped: &offhost_guest::Mapped<Vec<f32>>) -> f32 {
///     mapped[0] // A kernel may have changed it.
/// }
/// ```
#[must_use = "the mapping ends when this is dropped"]
pub struct Mapped<D: Data> {
    queue: Queue,
    /// `None` once it has ended.
    clause: Option<Clause<D>>,
    ending: Ending,
}

pub enum Ending {
    Exit,
    /// It holds a reference that keeps the device memory allocated.
    Disassociate {
        _memory: Rc<dyn Any>,
    },
    /// A global stays bound until its program is unloaded.
    Unload {
        _program: Rc<dyn Any>,
    },
}

impl Queue {
    /// Maps data, and everything that it points to, for as long as the result lives.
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

    /// Waits for all work, copies the data back from the device, and returns it.
    pub fn read(&mut self) -> Result<&D::Target>
    where
        D: DataMut,
    {
        let clause = self.clause.as_mut().expect("it has not ended");
        self.queue.step(Step::Update, |list| {
            list.add(clause.origin, MapFlags::FROM | MapFlags::PRESENT, clause.data.target());
            clause.data.expose();
        })?;
        Ok(clause.data.target())
    }

    /// Replaces the elements from `first` on. Only they are copied, and nothing is read back.
    pub fn write<T: Mappable + Copy>(&mut self, first: usize, elements: &[T]) -> Result<()>
    where
        D: DataMut<Target: AsMut<[T]>>,
    {
        let Clause { data, origin, .. } = self.clause.as_mut().expect("it has not ended");
        let (all, count) = (data.target_mut().as_mut(), elements.len());
        let length = all.len();
        let Some(part) = all.get_mut(first..).and_then(|rest| rest.get_mut(..count)) else {
            let name = origin.name;
            return Err(Error::invalid(format!(
                "`{name}` has {length} elements, so {count} do not fit at {first}"
            )));
        };
        part.copy_from_slice(elements);
        self.queue
            .step(Step::Update, |list| list.add(*origin, MapFlags::TO | MapFlags::PRESENT, part))
    }

    /// [Reads](Self::read) the data, changes it, and copies it back to the device.
    ///
    /// This is how data with pointers is changed. If an [`Array`](crate::Array) was replaced, the
    /// data is unmapped and mapped again.
    pub fn modify(&mut self, change: impl FnOnce(&mut D::Target)) -> Result<()>
    where
        D: DataMut,
    {
        self.read()?;
        let before = self.layout();
        change(self.clause.as_mut().expect("it has not ended").data.target_mut());
        if self.layout() == before {
            let flags = MapFlags::TO | MapFlags::PRESENT;
            return self
                .queue
                .step(Step::Update, |list| list.add(self.origin(), flags, self.target()));
        }
        let Clause { origin, flags, .. } = *self.clause();
        let hold = flags & MapFlags::HOLD;
        let release = |&[begin, length, _]: &[u64; 3]| origin.item(hold, begin, length);
        self.queue.step(Step::Exit, |list| list.items.extend(before.iter().map(release)))?;
        let flags = hold | MapFlags::TO | MapFlags::ALWAYS;
        self.queue.step(Step::Enter, |list| list.add(origin, flags, self.target()))
    }

    /// The address, length and slot of each of the data's allocations.
    fn layout(&self) -> Vec<[u64; 3]> {
        let mut list = List::default();
        list.add(self.origin(), MapFlags::TO, self.target());
        list.items.iter().map(|item| [item.begin, item.length, item.slot]).collect()
    }

    /// Returns the table's entry for the data, which includes its device address.
    pub fn look_up(&self) -> Result<MappingInfo> {
        let (begin, length) = (address_of(self.target()), size_of_val(self.target()) as u64);
        call!(self.queue.connection(), map_look_up(begin, length) => MappingInfo::new())
    }

    /// Ends the mapping, with the copy that its clause asks for, and returns the data.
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

    /// The guest's copy may be stale, so use only its address and its size.
    #[inline]
    pub(crate) fn target(&self) -> &D::Target {
        self.clause().data.target()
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

impl<T, D: Data<Target = [T]>> Mapped<D> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.target().len()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.target().is_empty()
    }
}
