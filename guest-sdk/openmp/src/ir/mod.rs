//! Changes to the text of LLVM's IR, between clang's front end and its back ends.
//!
//! They rely on the patterns of clang 22, before any pass has run.

mod constants;
mod cuda_sites;
mod device;
mod device_symbols;
mod gpu;
mod host;
mod kernels;
mod member_sections;
mod teams;
mod vtables;

use anyhow::Result;
pub use cuda_sites::with_cuda_sites;
pub use device::retarget;
pub use device_symbols::device_symbols_for_host;
pub use gpu::{
    check_layouts, exported, with_barriers_before_guarded_stores, with_modf_defined,
    without_kept_globals,
};
pub use host::{NO_UNIFIED_MEMORY, offload_records};
pub use kernels::{UnitName, check_kernels, has_kernels};
use regex::Regex;
pub use vtables::{REQUEST, Vtables};

const ENTRY_SECTION: &str = ", section \"llvm_offload_entries\"";

pub fn mend_host(code: &str, unit: UnitName, vtables: &Vtables) -> Result<String> {
    let code = kernels::renamed(&vtables::without_clangs_entries(code), unit);
    host::mend(&(code + &vtables.host_rows()))
}

/// Edits the host's IR of a CUDA file. With relocatable device code, clang expects nvcc's link to
/// define a registration function for each file. All files call the runtime's one function instead.
pub fn mend_cuda_host(code: &str) -> Result<String> {
    let registration = pattern("@__cudaRegisterLinkedBinary[A-Za-z0-9_]+");
    let own_symbol = pattern(r"^(@__fatbinwrap[A-Za-z0-9_]+) = (?:hidden )?alias ");
    let code = registration.replace_all(code, "@__cudaRegisterLinkedBinary");
    host::mend(&own_symbol.replace_all(&code, "$1 = internal alias "))
}

/// Edits the CPU device's IR. `teams_only_loop` says that each `teams` directive of the file is
/// combined with a loop.
pub fn mend_device(
    code: &str,
    host_code: &str,
    unit: UnitName,
    vtables: &Vtables,
    teams_only_loop: bool,
) -> String {
    let code = kernels::renamed(&vtables::without_clangs_entries(code), unit);
    let code = constants::with_constants_of_host(&code, host_code);
    let code =
        vtables::with_pointers_translated(&teams::with_needs_declared(&code, teams_only_loop));
    vtables::with_none_local(&(retarget(&code) + &vtables.device_rows(&code)), unit)
}

/// Returns the offload metadata for a GPU. It identifies a region by its function, and only
/// WebAssembly renames `main`.
pub fn offload_records_for_gpu(host_code: &str) -> String {
    offload_records(host_code).replace("!\"__main_argc_argv\"", "!\"main\"")
}

/// Checks that a GPU's code has the host's kernels, and that its classes have the host's layouts.
pub fn check_for_gpu(host_code: &str, code: &str) -> Result<()> {
    check_kernels(host_code, code).and_then(|()| gpu::check_layouts(host_code, code))
}

pub fn mend_for_gpu(code: &str, host_code: &str, unit: UnitName) -> String {
    let code = kernels::renamed(&vtables::without_clangs_entries(code), unit);
    let code = constants::with_constants_of_host(&code, host_code);
    gpu::with_privates_writable(gpu::with_modf_defined(&code))
}

/// Compiles a pattern in which `^` and `$` match at the ends of each line.
fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?m){text}")).expect("the pattern is valid")
}

/// The name of a global or a function, without its `@`.
const SYMBOL: &str = r#"(?:[-A-Za-z0-9_$.]+|"[^"]*")"#;
