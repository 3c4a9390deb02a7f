//! Detects mistakes in a guest's use of its mappings. `context/observing.rs` says when.

mod accesses;
mod contents;
mod host_copies;
mod host_copy;
mod open_enters;
mod reporter;
mod usage;

pub use accesses::Accesses;
pub use contents::{Contents, Probe};
pub use open_enters::OpenEnters;
pub use reporter::Reporter;
pub use usage::{LARGEST_SCALAR_BYTES, Usage, is_scalar};
