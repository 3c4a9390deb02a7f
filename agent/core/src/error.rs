//! Why a call failed: a code for the guest's logic and a message for its author.

use std::fmt;

use offhost_abi::Status;

/// The result of a call.
pub type Result<T> = std::result::Result<T, Error>;

/// A failed call. It is boxed, so that a successful result stays in registers.
#[derive(Clone, Debug)]
pub struct Error(Box<(Status, String)>);

impl Error {
    /// An error with this code and message.
    #[cold]
    pub fn new(status: Status, message: fmt::Arguments<'_>) -> Self {
        Self(Box::new((status, message.to_string())))
    }

    /// The same error, with what was being attempted in front of its message.
    pub fn within(self, attempt: fmt::Arguments<'_>) -> Self {
        Self::new(self.status(), format_args!("{attempt}: {self}"))
    }

    /// The code that the guest gets.
    pub fn status(&self) -> Status {
        self.0.0
    }

    /// The cause in words. It may quote the guest's own text.
    pub fn message(&self) -> &str {
        &self.0.1
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`] from the name of a [`Status`] and a format string.
#[macro_export]
macro_rules! error {
    ($status:ident, $($message:tt)*) => {
        $crate::Error::new(::offhost_abi::Status::$status, format_args!($($message)*))
    };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($error:tt)*) => {
        if !$condition {
            return Err($crate::error!($($error)*));
        }
    };
}
