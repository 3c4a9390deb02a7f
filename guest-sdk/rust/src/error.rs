//! Why a call failed.

use std::fmt;

use crate::{Status, sys};

/// The result of a call.
pub type Result<T> = std::result::Result<T, Error>;

/// A failed call. It prints as its message, even when `main` returns it.
#[derive(Clone)]
pub struct Error(Box<(u32, String)>);

impl Error {
    pub(crate) fn invalid(message: String) -> Self {
        Self(Box::new((Status::InvalidArgument as u32, message)))
    }

    #[inline]
    pub(crate) fn check(code: u32) -> Result<()> {
        if code == Status::Ok as u32 { Ok(()) } else { Err(Self::latest(code)) }
    }

    #[cold]
    #[allow(unsafe_code)]
    fn latest(code: u32) -> Self {
        let read = |buffer: &mut [u8]| {
            let mut length = 0;
            // SAFETY: both places are borrowed exclusively, and the capacity is the buffer's.
            unsafe {
                sys::last_error(
                    buffer.as_mut_ptr().into(),
                    buffer.len() as u64,
                    (&mut length).into(),
                )
            };
            length as usize
        };
        let mut message = vec![0; read(&mut [])];
        read(&mut message);
        Self(Box::new((code, String::from_utf8_lossy(&message).into_owned())))
    }

    /// The kind of failure, or `None` if it is newer than this SDK.
    pub fn status(&self) -> Option<Status> {
        Status::from_raw(self.0.0)
    }

    /// Whether the device was lost, with its memory and programs. It can be opened again.
    pub fn is_device_lost(&self) -> bool {
        self.status() == Some(Status::DeviceLost)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {}
