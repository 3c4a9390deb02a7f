//! CPU images: x86-64 shared objects, with the kernel header's descriptors.

use object::read::elf::{FileHeader, Sym as _};
use object::{LittleEndian as Le, elf};

use crate::architecture::Architecture;
use crate::elf::{Definition, Elf};
use crate::error::Cause;
use crate::reader::Reader;
use crate::symbols::{Kernel, Parameter, Signature, Symbols};

/// `offhost_kernel.h` describes kernel `k` in a variable whose name is this prefix followed by `k`.
const DESCRIPTOR_PREFIX: &str = "__offhost_kernel_";
const DESCRIPTOR_VERSION: u32 = 1;

/// The variable through which a checked image reports its memory accesses:
///
/// ```c
/// void (*offhost_access_hooks[2])(uintptr_t address, size_t bytes, const void *code);
/// ```
///
/// The first function is called before a read, and the second before a write. `code` is the return
/// address of the call that precedes the access. Both do nothing until the loader replaces them.
pub const ACCESS_HOOKS: &str = "offhost_access_hooks";
/// The variable through which an image can use the CPU device's threads:
///
/// ```c
/// void (*offhost_thread_pool)(void (*run)(const void *, const void *, void *, uint64_t first, uint64_t end), uint32_t count);
/// ```
///
/// The loader points it at a function that calls `run` for ranges that cover the numbers below `count`.
pub const THREAD_POOL: &str = "offhost_thread_pool";
/// Follows the architecture in the label of a checked image, as in `x86-64-v3:checked`.
pub const CHECKED_SUFFIX: &str = ":checked";

/// Takes the x86-64 level from the container's label, because ELF does not record it.
pub fn architecture(label: &str) -> Architecture {
    match label.trim_end_matches(CHECKED_SUFFIX).parse() {
        Ok(level @ Architecture::X86(_)) => level,
        _ => Architecture::X86(1),
    }
}

pub fn symbols(bytes: &[u8]) -> Result<Symbols, Cause> {
    let file = Elf::parse(bytes)?;
    if file.header.e_type(Le) != elf::ET_DYN {
        return Err("it is not a shared object; link it with -shared".into());
    }
    let mut exported = file.definitions(elf::SHT_DYNSYM)?;
    exported.retain(|definition| !definition.symbol.is_local());

    let mut symbols = Symbols::default();
    let mut descriptors = foldhash::HashMap::default();
    for variable in exported.iter().filter(|definition| definition.is(elf::STT_OBJECT)) {
        match variable.name.strip_prefix(DESCRIPTOR_PREFIX) {
            Some(kernel) => _ = descriptors.insert(kernel, file.contents(variable)?),
            None => symbols.add_global(variable.name, variable.size()?)?,
        }
    }
    symbols.static_bytes =
        symbols.globals.values().map(|global| global.size).fold(0, u64::saturating_add);
    if descriptors.values().map(|descriptor| descriptor.len()).sum::<usize>() > bytes.len() {
        return Err("its kernel descriptors overlap".into());
    }
    for Definition { name, .. } in exported.iter().filter(|symbol| symbol.is(elf::STT_FUNC)) {
        let signature = descriptors.get(name).map(|descriptor| signature(name, descriptor));
        symbols
            .add_kernel(name, Kernel { signature: signature.transpose()?, ..Kernel::default() })?;
    }
    Ok(symbols)
}

/// A descriptor is 32-bit words: the version, then the offset and size of each parameter.
fn signature(kernel: &str, descriptor: &[u8]) -> Result<Signature, Cause> {
    let mut words = Reader::new(descriptor, "a kernel descriptor");
    let version = words.u32()?;
    if version != DESCRIPTOR_VERSION {
        let known = format!("offhost reads version {DESCRIPTOR_VERSION}");
        return Err(format!("kernel `{kernel}` has descriptor version {version}; {known}").into());
    }
    let mut parameters = Vec::new();
    while !words.is_empty() {
        parameters.push(Parameter { offset: words.u32()?, size: words.u32()? });
    }
    Signature::new(kernel, parameters)
}
