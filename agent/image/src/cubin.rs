//! Cubins: NVIDIA machine code in an ELF file.

use object::read::elf::{FileHeader, Sym};
use object::{LittleEndian as Le, elf};

use crate::elf::Elf;
use crate::reader::Reader;
use crate::{Cause, Parameter, Signature, Sm, Symbols};

/// The bit of `st_other` that tells a kernel from a device function.
const ENTRY_POINT: u8 = 0x10;

/// The attribute format whose value is the length of a payload that follows.
const SIZED: u8 = 4;
const PARAMETER: u8 = 0x17;
const LARGE_LIST_PARAMETER: u8 = 0x45;
const COMPAT_EXACT_MATCH: u8 = 9;

pub fn sm(bytes: &[u8]) -> Result<Sm, Cause> {
    let file = Elf::parse(bytes)?;
    let flags = file.header.e_flags(Le).0;
    let (number, exact) = match file.header.e_ident().abi_version {
        7 => (flags & 0xFF, flags & 0x800 != 0),
        8 => ((flags >> 8) & 0xFF, flags & 0x8 != 0 || marked_exact(&file)?),
        other => return Err(format!("it has ABI version {other}; offhost reads 7 and 8").into()),
    };
    Ok(Sm { number, suffix: exact.then_some('a') })
}

/// CUDA 13 moved the `a` of `sm_90a` from the header to a section.
fn marked_exact(file: &Elf<'_>) -> Result<bool, Cause> {
    let sections = file.sections()?;
    let compat = sections.iter().find(|(name, _)| *name == ".nv.compat");
    let mut records = Reader::new(compat.map_or(&[], |(_, data)| data), ".nv.compat");
    while !records.is_empty() {
        let record = Attribute::read(&mut records)?;
        if record.id == COMPAT_EXACT_MATCH {
            return Ok(record.value & 0xFF == 1);
        }
    }
    Ok(false)
}

pub fn symbols(bytes: &[u8]) -> Result<Symbols, Cause> {
    let file = Elf::parse(bytes)?;
    if file.header.e_type(Le) != elf::ET_EXEC {
        return Err("it is relocatable; link it with nvlink".into());
    }
    let sections = file.sections()?;
    let attributes: foldhash::HashMap<&str, &[u8]> = sections
        .iter()
        .filter_map(|&(name, data)| Some((name.strip_prefix(".nv.info.")?, data)))
        .collect();
    if attributes.values().map(|data| data.len()).sum::<usize>() > bytes.len() {
        return Err("its .nv.info sections overlap".into());
    }

    let mut symbols = Symbols::default();
    for (name, symbol) in file.definitions(elf::SHT_SYMTAB)? {
        if symbol.st_type() == elf::STT_FUNC && symbol.st_other().0 & ENTRY_POINT != 0 {
            let attributes =
                attributes.get(name).ok_or_else(|| format!("kernel `{name}` has no .nv.info"))?;
            symbols.add_kernel(name, Some(signature(name, attributes)?))?;
        } else if symbol.st_type() == elf::STT_OBJECT {
            let (section, _) = sections[usize::from(symbol.st_shndx(Le).0)];
            if matches!(section, ".nv.global" | ".nv.global.init" | ".nv.constant3") {
                symbols.add_global(name, symbol.st_size(Le))?;
            }
        }
    }
    Ok(symbols)
}

fn signature(kernel: &str, attributes: &[u8]) -> Result<Signature, Cause> {
    let mut records = Reader::new(attributes, "a .nv.info section");
    let mut numbered = Vec::new();
    while !records.is_empty() {
        let record = Attribute::read(&mut records)?;
        if matches!(record.id, PARAMETER | LARGE_LIST_PARAMETER) {
            let mut fields = Reader::new(record.payload, "a parameter record");
            let (_index, ordinal, offset) = (fields.u32()?, fields.u16()?, fields.u16()?);
            let size = match record.id {
                PARAMETER => fields.u32()? >> 18,
                _ => fields.u16()?.into(),
            };
            numbered.push((usize::from(ordinal), Parameter { offset: offset.into(), size }));
        }
    }
    numbered.sort_by_key(|(ordinal, _)| *ordinal);
    if numbered.iter().enumerate().any(|(index, (ordinal, _))| index != *ordinal) {
        return Err(format!("kernel `{kernel}` skips or repeats a parameter").into());
    }
    Signature::new(kernel, numbered.into_iter().map(|(_, parameter)| parameter).collect())
}

struct Attribute<'a> {
    id: u8,
    value: u16,
    payload: &'a [u8],
}

impl<'a> Attribute<'a> {
    fn read(records: &mut Reader<'a>) -> Result<Self, Cause> {
        let (format, id, value) = (records.u8()?, records.u8()?, records.u16()?);
        let payload = records.bytes(if format == SIZED { value.into() } else { 0 })?;
        Ok(Self { id, value, payload })
    }
}
