//! Device memory that the guest has no copy of.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::Range;
use std::rc::Rc;

use crate::connection::Connection;
use crate::list::Origin;
use crate::mapped::Ending;
use crate::sys::{In, MapFlags, OutBytes, address_of, call};
use crate::{Clause, Data, Device, DeviceAddress, Error, Mappable, Mapped, Queue, Result};

/// Elements in device memory: an allocation, a program's global, or a part of either. Pass
/// `&buffer` to a kernel as its pointer. The memory lasts until its last view is dropped.
pub struct Buffer<T> {
    queue: Queue,
    address: DeviceAddress,
    length: u64,
    owner: Rc<dyn Any>,
    elements: PhantomData<T>,
}

struct Allocation(Rc<Connection>, DeviceAddress);

impl Drop for Allocation {
    fn drop(&mut self) {
        self.0.clean_up(|connection| call!(connection, memory_free(self.1)));
    }
}

impl Device {
    /// Allocates `length` elements, aligned to 256 bytes. They are not cleared.
    pub fn allocate<T: Mappable>(&self, length: u64) -> Result<Buffer<T>> {
        let bytes = length.saturating_mul(size_of::<T>() as u64);
        let address = call!(self.connection(), memory_allocate(bytes) => 0)?;
        let owner = Rc::new(Allocation(Rc::clone(self.connection()), address));
        Ok(Buffer::new(Queue::clone(self), address, length, owner))
    }
}

impl<T: Mappable> Buffer<T> {
    pub(crate) fn new(
        queue: Queue,
        address: DeviceAddress,
        length: u64,
        owner: Rc<dyn Any>,
    ) -> Self {
        const { assert!(T::IS_PLAIN, "a buffer's elements cannot hold pointers; map them instead") };
        Self { queue, address, length, owner, elements: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> u64 {
        self.length
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The device address of the first element.
    pub fn address(&self) -> DeviceAddress {
        self.address
    }

    /// Returns a view of some elements. It panics if they are out of range, as slicing does.
    pub fn slice(&self, Range { start, end }: Range<u64>) -> Self {
        assert!(
            start <= end && end <= self.length,
            "{start}..{end} is not within 0..{}",
            self.length
        );
        let address = self.address + start * size_of::<T>() as u64;
        Self::new(self.queue.clone(), address, end - start, Rc::clone(&self.owner))
    }

    /// Returns a view whose copies are posted to another queue of the same device.
    pub fn on(&self, queue: &Queue) -> Result<Self> {
        queue.check_shares_device(&self.queue, "the buffer")?;
        Ok(Self::new(queue.clone(), self.address, self.length, Rc::clone(&self.owner)))
    }

    /// Copies to the device. `elements` can be reused as soon as this returns.
    pub fn write(&self, elements: &[T]) -> Result<()> {
        let (bytes, source) =
            (self.bytes_for(elements.len() as u64)?, In::new(address_of(elements)));
        call!(
            self.queue.connection(),
            copy_to_device(self.queue.handle(), self.address, source, bytes)
        )
    }

    /// Waits for the queue, and copies from the device.
    pub fn read(&self, elements: &mut [T]) -> Result<()> {
        let bytes = self.bytes_for(elements.len() as u64)?;
        let to = OutBytes::from(elements.as_mut_ptr().cast::<u8>());
        call!(
            self.queue.connection(),
            copy_from_device(self.queue.handle(), to, self.address, bytes)
        )
    }

    /// Waits for the queue, and copies from the device into a new vector.
    pub fn to_vec(&self) -> Result<Vec<T>>
    where
        T: Clone + Default,
    {
        let mut elements = vec![T::default(); self.length as usize];
        self.read(&mut elements).map(|()| elements)
    }

    /// Posts a fill that sets every byte to `byte`.
    pub fn fill(&self, byte: u8) -> Result<()> {
        let (queue, bytes) = (self.queue.handle(), self.bytes_for(self.length)?);
        call!(self.queue.connection(), memory_fill(queue, self.address, byte.into(), bytes))
    }

    /// Copies from another buffer. If that is on another device, this first waits for its queue.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        let (connection, queue) = (self.queue.connection(), self.queue.handle());
        let (to, from, bytes) = (self.address, source.address, self.bytes_for(source.length)?);
        let (peer, peer_queue) = (source.queue.connection().handle, source.queue.handle());
        match peer == connection.handle {
            true => call!(connection, copy_within_device(queue, to, from, bytes)),
            false => {
                call!(connection, copy_between_devices(queue, to, peer, peer_queue, from, bytes))
            }
        }
    }

    /// Makes this buffer the device's copy of `data` while the result lives. Nothing is copied when
    /// the mapping starts or ends. Use [`Mapped::read`] and [`Mapped::write`] for that.
    #[track_caller]
    pub fn associate<D: Data<Target = [T]>>(
        &self,
        name: &'static str,
        data: D,
    ) -> Result<Mapped<D>> {
        let clause = Clause { data, origin: Origin::here(name), flags: MapFlags::empty() };
        let elements = clause.data.target();
        let bytes = self.bytes_for(elements.len() as u64)?;
        let item = clause.origin.item(clause.flags, address_of(elements), bytes);
        call!(self.queue.connection(), map_associate((&raw const item).into(), self.address))?;
        let ending = Ending::Disassociate { _memory: Rc::clone(&self.owner) };
        Ok(Mapped::new(self.queue.clone(), clause, ending))
    }

    pub(crate) fn queue(&self) -> &Queue {
        &self.queue
    }

    fn bytes_for(&self, length: u64) -> Result<u64> {
        match length == self.length {
            true => Ok(length * size_of::<T>() as u64),
            false => Err(Error::invalid(format!(
                "the buffer has {} elements, not {length}",
                self.length
            ))),
        }
    }
}

impl Queue {
    /// A device address means nothing on another device, and the agent cannot tell which device an
    /// address came from.
    #[inline]
    pub(crate) fn check_shares_device(&self, other: &Self, what: &str) -> Result<()> {
        match Rc::ptr_eq(self.connection(), other.connection()) {
            true => Ok(()),
            false => Err(Error::invalid(format!("{what} belongs to another device"))),
        }
    }
}
