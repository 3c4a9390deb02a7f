//! AMD code objects, versions 4 to 6: a shared object, with a note that describes its kernels.

mod metadata;
mod target;

use std::ops::Range;

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, elf};
pub use target::Gfx;

use crate::elf::{Definition, Elf, Header};
use crate::error::Cause;
use crate::reader::Reader;
use crate::symbols::{MAX_STATIC_BYTES, Symbols};

const HSA: u8 = 0x40;
const METADATA_NOTE: u32 = 32;
const DESCRIPTOR_SUFFIX: &str = ".kd";
const DESCRIPTOR_BYTES: usize = 64;
/// Linkers make about ten segments.
const MAX_SEGMENTS: usize = 64;

/// Reads the target from the ELF header. An error says what kind of file it is instead.
pub fn target(header: &Header) -> Result<Gfx, String> {
    let (identity, flags) = (header.e_ident(), header.e_flags(Le).0);
    let version = u32::from(identity.abi_version) + 2;
    if identity.os_abi.0 != HSA {
        Err("AMD code that is not for HSA; build it for amdgcn-amd-amdhsa".to_owned())
    } else if !(4..=6).contains(&version) {
        Err(format!("an AMD code object of version {version}; offhost reads 4 to 6"))
    } else {
        let unknown = || format!("AMD code for the unknown processor {:#x}", flags as u8);
        Gfx::from_flags(flags).ok_or_else(unknown)
    }
}

pub fn symbols(bytes: &[u8]) -> Result<Symbols, Cause> {
    let file = Elf::parse(bytes)?;
    if file.header.e_type(Le) != elf::ET_DYN {
        return Err("it is relocatable; link it with ld.lld -shared".into());
    }
    let loaded = loaded_ranges(&file)?;
    let is_loaded = |address| loaded.iter().any(|range| range.contains(&address));
    file.check_relocations(is_loaded)?;

    // The loader reads both tables.
    file.definitions(elf::SHT_SYMTAB)?;
    let exported = file.definitions(elf::SHT_DYNSYM)?;
    let variables = exported.iter().filter(|it| it.is(elf::STT_OBJECT) && !it.symbol.is_local());
    // The loader allocates all segments as one range, with the gaps between them.
    let static_bytes = loaded.iter().map(|range| range.end).max().unwrap_or(0);
    let mut symbols = Symbols { static_bytes, ..Symbols::default() };
    let mut descriptors = foldhash::HashMap::default();
    for variable in variables {
        match variable.name.ends_with(DESCRIPTOR_SUFFIX) {
            true => _ = descriptors.insert(variable.name, variable),
            false => symbols.add_global(variable.name, variable.size()?)?,
        }
    }

    for note in metadata_notes(&file, bytes)? {
        for kernel in metadata::read(note)? {
            let (name, symbol) = (kernel.name, kernel.symbol);
            if symbol.strip_suffix(DESCRIPTOR_SUFFIX) != Some(name) {
                return Err(
                    format!("kernel `{name}` has the symbol `{symbol}`, not `{name}.kd`").into()
                );
            }
            let descriptor =
                descriptors.get(symbol).ok_or_else(|| format!("`{symbol}` is missing"))?;
            if !is_loaded(entry_point(&file, descriptor)?) {
                return Err(format!("the code of kernel `{name}` lies outside the image").into());
            }
            symbols.add_kernel(name, kernel.check()?)?;
        }
    }
    Ok(symbols)
}

/// Returns the address range of each segment that the loader copies to the device.
fn loaded_ranges(file: &Elf<'_>) -> Result<Vec<Range<u64>>, Cause> {
    let segments = file.segments()?;
    if segments.len() > MAX_SEGMENTS {
        return Err(format!("it has more than {MAX_SEGMENTS} segments").into());
    }
    let range = |segment: &elf::ProgramHeader64<Le>| {
        let (start, size) = (segment.p_vaddr(Le), segment.p_memsz(Le));
        match start.saturating_add(size) {
            _ if segment.p_filesz(Le) > size => Err("a segment is larger than its memory".into()),
            end @ ..=MAX_STATIC_BYTES => Ok(start..end),
            _ => Err(format!("it takes more than {} MiB of memory", MAX_STATIC_BYTES >> 20).into()),
        }
    };
    segments.iter().filter(|segment| segment.p_type(Le) == elf::PT_LOAD).map(range).collect()
}

/// Finds the metadata notes. There is one for each object file that was linked.
fn metadata_notes<'a>(file: &Elf<'a>, bytes: &'a [u8]) -> Result<Vec<&'a [u8]>, Cause> {
    let (mut found, mut budget) = (Vec::new(), bytes.len());
    for (_, section) in file.sections()? {
        let Some(mut notes) = section.notes(Le, bytes)? else { continue };
        budget = budget.checked_sub(section.sh_size(Le) as usize).ok_or("its notes overlap")?;
        while let Some(note) = notes.next()? {
            if note.name() == b"AMDGPU" && note.n_type(Le).0 == METADATA_NOTE {
                found.push(note.desc());
            }
        }
    }
    if found.is_empty() { Err("it has no metadata".into()) } else { Ok(found) }
}

/// Returns the address of a kernel's code, which its descriptor stores relative to itself.
fn entry_point(file: &Elf<'_>, descriptor: &Definition<'_>) -> Result<u64, Cause> {
    let contents = file.contents(descriptor)?;
    if contents.len() != DESCRIPTOR_BYTES {
        return Err(format!("`{}` does not have {DESCRIPTOR_BYTES} bytes", descriptor.name).into());
    }
    let distance = Reader::new(contents, "a kernel descriptor").skip(16)?.u64()?;
    Ok(descriptor.symbol.st_value(Le).wrapping_add(distance))
}
