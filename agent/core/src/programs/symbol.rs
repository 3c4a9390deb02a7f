//! A symbol that the device has resolved.

use std::borrow::Cow;
use std::sync::Arc;

use offhost_abi::Handle;
use offhost_image::{Signature, demangle};

use crate::{KernelLimits, Range, SymbolFacts};

/// A kernel that the device has found.
pub struct Kernel {
    pub signature: Option<Signature>,
    pub limits: KernelLimits,
    pub required_block: Option<[u32; 3]>,
}

pub enum Resolved {
    Kernel(Kernel),
    /// Its bytes on the device.
    Global(Range),
}

pub struct Symbol {
    pub facts: Arc<SymbolFacts>,
    pub program: Handle,
    pub resolved: Resolved,
    /// How many other spellings of its name are cached.
    pub spellings: u8,
}

/// Demangles a C++ name, and leaves any other as it is.
pub fn readable(name: &str) -> Cow<'_, str> {
    demangle(name).map_or(name.into(), Cow::Owned)
}
