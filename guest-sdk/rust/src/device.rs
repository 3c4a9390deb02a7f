//! Lists, opens and describes devices.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::ops::Deref;
use std::rc::Rc;

use crate::connection::Connection;
use crate::sys::{self, DeviceInfo, Record, call};
use crate::{DeviceKind, Error, MappingInfo, Queue, Relation, Result};

/// An open device. It is also its default [`Queue`], and has that type's methods.
///
/// The device closes when its last clone and everything created on it are dropped. Closing waits
/// for its work. It fails the run if a kernel has crashed and no call has returned the error.
#[derive(Clone)]
pub struct Device {
    default_queue: Queue,
    description: Rc<Description>,
}

/// A device that the run was granted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// Its number for [`Device::open`].
    pub index: u32,
    /// Its back end, or `None` if that is newer than this SDK.
    pub kind: Option<DeviceKind>,
    /// Such as `cpu` or `cuda:0`.
    pub id: String,
    /// Such as `x86-64-v3` or `sm_90`.
    pub architecture: String,
    /// Its product name.
    pub name: String,
    /// The memory that this run may use on it.
    pub memory_bytes: u64,
    /// The number of CPU cores or GPU multiprocessors.
    pub compute_units: u32,
    /// The maximum number of threads in one block.
    pub max_block_threads: u32,
    /// The maximum bytes of block-shared memory.
    pub max_shared_bytes: u32,
}

#[allow(unsafe_code)]
impl Device {
    /// Lists the devices that the run was granted, in the order of their `--device` flags.
    pub fn list() -> Result<Vec<Description>> {
        let mut count = 0;
        // SAFETY: the call writes only its result.
        Error::check(unsafe { sys::device_list((&mut count).into()) })?;
        (0..count).map(Self::describe).collect()
    }

    /// Opens a granted device with an empty table. Every run has a device 0.
    pub fn open(index: u32) -> Result<Self> {
        let (description, mut handle) = (Rc::new(Self::describe(index)?), 0);
        // SAFETY: the call writes only its result.
        Error::check(unsafe { sys::device_open(index, (&mut handle).into()) })?;
        let connection =
            Connection { handle, list: RefCell::default(), loss_is_known: Cell::new(false) };
        Ok(Self { default_queue: Queue::new(Rc::new(connection), sys::DEFAULT_QUEUE), description })
    }

    fn describe(index: u32) -> Result<Description> {
        let mut info = DeviceInfo::new();
        // SAFETY: the call writes only its result.
        Error::check(unsafe { sys::device_info(index, (&mut info).into()) })?;
        let text =
            |field| CStr::from_bytes_until_nul(field).unwrap_or_default().to_string_lossy().into();
        Ok(Description {
            index,
            kind: DeviceKind::from_raw(info.kind),
            id: text(&info.id),
            architecture: text(&info.architecture),
            name: text(&info.name),
            memory_bytes: info.memory,
            compute_units: info.compute_units,
            max_block_threads: info.max_block_threads,
            max_shared_bytes: info.max_shared_bytes,
        })
    }
}

impl Device {
    /// Describes the device.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Creates another queue.
    pub fn create_queue(&self) -> Result<Queue> {
        let handle = call!(self.connection(), queue_create() => 0)?;
        Ok(Queue::new(Rc::clone(self.connection()), handle))
    }

    /// Finds the mapping that a value's bytes overlap, without following its pointers. Returns
    /// `None` if none of them is mapped.
    #[inline]
    pub fn look_up<T: ?Sized>(&self, value: &T) -> Result<Option<MappingInfo>> {
        let (begin, length) = (sys::address_of(value), size_of_val(value) as u64);
        let info = call!(self.connection(), map_look_up(begin, length) => MappingInfo::new())?;
        Ok(Some(info).filter(|info| !info.relation.is_empty()))
    }

    /// Whether all of a value's own bytes lie in one mapping. For a `Vec`, pass its slice.
    #[inline]
    pub fn is_present<T: ?Sized>(&self, value: &T) -> Result<bool> {
        Ok(self.look_up(value)?.is_some_and(|info| info.relation == Relation::CONTAINED))
    }
}

impl Deref for Device {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.default_queue
    }
}
