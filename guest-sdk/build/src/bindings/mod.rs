//! Generates typed Rust bindings from the kernels' C signatures.
//!
//! The signatures come from the debug information of a CPU build, so the C compiler has already
//! resolved every macro and typedef, and laid out every struct.

mod dwarf;
mod names;
mod rust;
mod signatures;

use crate::error::Error;

/// `library` is a shared object with DWARF, and `name` is what `include_kernels!` calls the source.
pub fn generate(library: &[u8], name: &str) -> Result<String, String> {
    let signatures = dwarf::read(library)
        .map_err(|cause| format!("cannot read the kernels' debug information: {cause}"))?;
    Ok(rust::write(&signatures, name))
}

/// Returns code that fails to compile, with the error as its message.
pub fn compile_error(error: &Error) -> String {
    format!("compile_error!({:?});\n", format!("these kernels have no bindings: {error}"))
}
