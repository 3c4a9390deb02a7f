//! Modules and their functions.

use offhost_image::Format;
use stand_in_twin::Module;

use crate::{INVALID_PTX, Result, SETTINGS};

#[derive(Clone)]
pub struct Function {
    pub twin: stand_in_twin::Function,
    pub module: usize,
    pub dynamic_shared_bytes: u32,
}

/// # Safety
///
/// `image` must be whole PTX with its zero, or a whole cubin.
pub unsafe fn load(image: *const u8) -> Result<Module> {
    let module = Module::load(&SETTINGS.images, |member| {
        let ending = if member.identify().unwrap().0 == Format::Ptx { &[0][..] } else { &[] };
        let mut bytes = member.bytes.iter().chain(ending).enumerate();
        // SAFETY: the comparison stops at the first difference, so within the caller's image.
        bytes.all(|(at, &byte)| unsafe { *image.add(at) } == byte)
    });
    module.ok_or(INVALID_PTX)
}
