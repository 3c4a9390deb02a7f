//! The error of a build.

use std::fmt;
use std::path::Path;

/// Why the kernels were not built. It prints as plain text, even when `main` returns it.
pub struct Error(pub(crate) String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// For `map_err`: puts the name of a file or a program before the cause.
pub fn about<E: fmt::Display>(path: &Path) -> impl FnOnce(E) -> Error {
    move |cause| Error(format!("{}: {cause}", path.display()))
}
