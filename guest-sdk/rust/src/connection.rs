//! The handle of an open device, which all that belongs to the device shares.

use std::cell::{Cell, RefCell};

use crate::list::List;
use crate::sys::{Handle, call};
use crate::{Error, Result, Status};

/// An open device. Everything that is created on it holds a reference, which keeps it open.
pub struct Connection {
    pub handle: Handle,
    /// It is reused by every call, so that mapping and launching do not allocate.
    pub list: RefCell<List>,
    /// Whether a call has told the guest that the device is lost.
    pub loss_is_known: Cell<bool>,
}

impl Connection {
    #[inline]
    pub fn check(&self, code: u32) -> Result<()> {
        if code == Status::DeviceLost as u32 {
            self.loss_is_known.set(true);
        }
        Error::check(code)
    }

    /// Makes a call and discards its result. The guest never sees that error, so `loss_is_known` is
    /// left as it was.
    pub fn clean_up(&self, call: impl FnOnce(&Self) -> Result<()>) {
        let known = self.loss_is_known.get();
        let _ = call(self);
        self.loss_is_known.set(known);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = call!(self, device_close());
    }
}
