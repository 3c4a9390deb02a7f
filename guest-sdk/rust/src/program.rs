//! Programs and their symbols.

use std::rc::Rc;

use crate::list::Origin;
use crate::mapped::Ending;
use crate::sys::{Handle, MapFlags, Record, SymbolInfo, SymbolKind, address_of, call};
use crate::{Buffer, Clause, Device, Error, Mappable, Mapped, Queue, Result};

/// A loaded image. It is unloaded when it and all its kernels and globals are dropped. Unloading
/// waits for the device.
#[derive(Clone)]
pub struct Program(Rc<Loaded>);

struct Loaded {
    queue: Queue,
    handle: Handle,
}

impl Drop for Loaded {
    fn drop(&mut self) {
        self.queue
            .connection()
            .clean_up(|connection| call!(connection, program_unload(self.handle)));
    }
}

impl Device {
    /// Loads an image, or the best match from a container such as [`include_kernels!`] gives.
    ///
    /// [`include_kernels!`]: crate::include_kernels
    pub fn load(&self, image: &[u8]) -> Result<Program> {
        let handle =
            call!(self.connection(), program_load(image.as_ptr().into(), image.len() as u64) => 0)?;
        Ok(Program(Rc::new(Loaded { queue: Queue::clone(self), handle })))
    }
}

impl Program {
    pub(crate) fn queue(&self) -> &Queue {
        &self.0.queue
    }

    /// Finds a global variable, as elements of `T`.
    pub fn global<T: Mappable>(&self, name: &str) -> Result<Buffer<T>> {
        let symbol = self.find(SymbolKind::Global, name)?;
        let info = call!(self.0.queue.connection(), symbol_info(symbol) => SymbolInfo::new())?;
        let (bytes, size) = (info.length, size_of::<T>() as u64);
        if bytes.checked_rem(size) != Some(0) {
            return Err(Error::invalid(format!(
                "`{name}` has {bytes} bytes, which is not a multiple of the element size, {size}"
            )));
        }
        Ok(Buffer::new(self.0.queue.clone(), info.address, bytes / size, self.0.clone()))
    }

    /// Makes a global the device's copy of `data` until the program is unloaded. Nothing is copied.
    #[track_caller]
    pub fn bind<T: Mappable + ?Sized>(
        &self,
        name: &'static str,
        data: &'static mut T,
    ) -> Result<Mapped<&'static mut T>> {
        const { assert!(T::IS_PLAIN, "a bound global cannot hold pointers") };
        let (origin, flags) = (Origin::here(name), MapFlags::empty());
        let item = origin.item(flags, address_of(data), size_of_val(data) as u64);
        let symbol = self.find(SymbolKind::Global, name)?;
        call!(self.0.queue.connection(), map_bind_global((&raw const item).into(), symbol))?;
        let ending = Ending::Unload { _program: self.0.clone() };
        Ok(Mapped::new(self.0.queue.clone(), Clause { data, origin, flags }, ending))
    }

    /// Whether the image has this kernel.
    pub fn has_kernel(&self, name: &str) -> Result<bool> {
        self.has(SymbolKind::Kernel, name)
    }

    /// Whether the image has this global.
    pub fn has_global(&self, name: &str) -> Result<bool> {
        self.has(SymbolKind::Global, name)
    }

    fn has(&self, kind: SymbolKind, name: &str) -> Result<bool> {
        let (Loaded { queue, handle }, text) = (&*self.0, name.as_ptr().into());
        Ok(
            call!(queue.connection(), symbol_has(*handle, kind as u32, text, name.len() as u64) => 0_u32)?
                != 0,
        )
    }

    pub(crate) fn find(&self, kind: SymbolKind, name: &str) -> Result<Handle> {
        let (Loaded { queue, handle }, text) = (&*self.0, name.as_ptr().into());
        call!(queue.connection(), symbol_get(*handle, kind as u32, text, name.len() as u64) => 0)
    }
}
