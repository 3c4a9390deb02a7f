//! Why an image or a container is refused.

use crate::architecture::Architecture;

/// Why bytes cannot be used as an image.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The bytes are in no format that offhost reads.
    #[error("not a device image: {0}")]
    Unrecognised(String),
    /// The bytes are in a known format, but are not valid in it.
    #[error("damaged {format}: {cause}")]
    Damaged {
        /// The name of the format.
        format: &'static str,
        /// What is wrong with them.
        cause: String,
    },
    /// The image or container exceeds a limit.
    #[error("{0}")]
    TooLarge(String),
    /// No image suits the device.
    #[error("no image runs on {device}; on offer: {}", offered.join(", "))]
    NoMatch {
        /// The device's architecture.
        device: Architecture,
        /// What the images were built for.
        offered: Vec<String>,
    },
}

/// A parser's error. [`damaged`] adds the name of the format to it.
pub type Cause = Box<dyn std::error::Error>;

pub fn damaged(format: &'static str) -> impl FnOnce(Cause) -> Error {
    move |cause| Error::Damaged { format, cause: cause.to_string() }
}
