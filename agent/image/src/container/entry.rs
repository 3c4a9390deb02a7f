//! The entries that each container's parser produces.

use std::borrow::Cow;

use super::compression::Packing;
use crate::error::Cause;

/// The most images in a container, with those of the containers inside it.
pub const MAX_MEMBERS: usize = 256;

/// A member as its container holds it.
pub struct Entry<'a> {
    pub label: Cow<'a, str>,
    pub bytes: &'a [u8],
    pub packing: Option<Packing>,
}

pub fn add<'a>(entries: &mut Vec<Entry<'a>>, entry: Entry<'a>) -> Result<(), Cause> {
    entries.push(entry);
    if entries.len() > MAX_MEMBERS { Err(too_many()) } else { Ok(()) }
}

pub fn too_many() -> Cause {
    format!("it has more than {MAX_MEMBERS} images").into()
}
