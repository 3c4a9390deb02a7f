//! Cubins: NVIDIA machine code in an ELF file.

use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, elf};

use crate::architecture::Sm;
use crate::elf::{Elf, Section};
use crate::error::{Cause, Error, damaged};
use crate::reader::Reader;
use crate::symbols::{Kernel, Parameter, Resources, Signature, Symbols};

/// The bit of `st_other` that tells a kernel from a device function.
const ENTRY_POINT: u8 = 0x10;

/// In this attribute format, the value is the length of a payload that follows.
const SIZED: u8 = 4;
const REQUIRED_BLOCK: u8 = 0x10;
const PARAMETER: u8 = 0x17;
const REGISTERS: u8 = 0x2F;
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

/// Returns whether the cubin is for an `a` target, such as `sm_90a`. CUDA 13 moved that mark from
/// the header to the section `.nv.compat`.
fn marked_exact(file: &Elf<'_>) -> Result<bool, Cause> {
    let sections = file.sections()?;
    let compat = sections.iter().find(|(name, _)| *name == ".nv.compat");
    let records = Attribute::list(file, compat.map(|&(_, section)| section))?;
    Ok(records.iter().any(|record| record.id == COMPAT_EXACT_MATCH && record.value & 0xFF == 1))
}

pub fn symbols(bytes: &[u8]) -> Result<Symbols, Cause> {
    let file = Elf::parse(bytes)?;
    if file.header.e_type(Le) != elf::ET_EXEC {
        return Err("it is relocatable; link it with nvlink".into());
    }
    file.check_relocations(|_| false)?;
    let sections = file.sections()?;
    let by_name: foldhash::HashMap<&str, &Section> = sections.iter().copied().collect();
    let attributes = sections.iter().filter(|(name, _)| name.starts_with(".nv.info"));
    if attributes.map(|(_, section)| u128::from(section.sh_size(Le))).sum::<u128>()
        > bytes.len() as u128
    {
        return Err("its .nv.info sections overlap".into());
    }
    let registers = registers(&Attribute::list(&file, by_name.get(".nv.info").copied())?)?;

    let mut symbols = Symbols { static_bytes: static_bytes(&sections), ..Symbols::default() };
    for definition in file.definitions(elf::SHT_SYMTAB)? {
        let name = definition.name;
        let own = |prefix: &str| by_name.get(&*format!("{prefix}.{name}")).copied();
        if definition.is(elf::STT_FUNC) && definition.symbol.st_other().0 & ENTRY_POINT != 0 {
            let info = own(".nv.info").ok_or_else(|| format!("kernel `{name}` has no .nv.info"))?;
            let resources = Resources {
                registers: registers.get(&(definition.index as u32)).copied(),
                scalar_registers: None,
                shared_bytes: Some(own(".nv.shared").map_or(0, |section| section.sh_size(Le))),
            };
            symbols.add_kernel(name, kernel(name, &file, info, resources)?)?;
        } else if definition.is(elf::STT_OBJECT) {
            let (section, _) = sections[definition.section_index];
            if matches!(section, ".nv.global" | ".nv.global.init" | ".nv.constant3") {
                symbols.add_global(name, definition.size()?)?;
            }
        }
    }
    Ok(symbols)
}

/// Returns the device memory that a loaded cubin takes: the file's size for its code, plus its
/// variables.
///
/// Only the section table is read, so this also works on cubins that a newer driver compiles.
pub fn loaded_cubin_bytes(bytes: &[u8]) -> Result<u64, Error> {
    let sections = Elf::parse(bytes).and_then(|file| file.sections()).map_err(damaged("cubin"))?;
    Ok(static_bytes(&sections).saturating_add(bytes.len() as u64))
}

fn static_bytes(sections: &[(&str, &Section)]) -> u64 {
    // The file's size bounds the sections that it stores, but not those that are zero-initialised.
    // All of those take device memory, except shared memory.
    let takes_memory = |name: &str, section: &Section| {
        let is_zeros = section.sh_type(Le) == elf::SHT_NOBITS && !name.starts_with(".nv.shared");
        is_zeros || name.starts_with(".nv.global") || name.starts_with(".nv.constant3")
    };
    let variables = sections.iter().filter(|(name, section)| takes_memory(name, section));
    let sizes = variables.map(|(_, section)| section.sh_size(Le).max(section.sh_addralign(Le)));
    sizes.fold(0, u64::saturating_add)
}

/// Returns each function's register count, keyed by its index in the symbol table.
fn registers(records: &[Attribute<'_>]) -> Result<foldhash::HashMap<u32, u32>, Cause> {
    let counts = records.iter().filter(|record| record.id == REGISTERS);
    counts.map(Attribute::fields).map(|mut fields| Ok((fields.u32()?, fields.u32()?))).collect()
}

fn kernel(
    name: &str,
    file: &Elf<'_>,
    info: &Section,
    resources: Resources,
) -> Result<Kernel, Cause> {
    let (mut numbered, mut required_block) = (Vec::new(), None);
    for record in Attribute::list(file, Some(info))? {
        let mut fields = record.fields();
        match record.id {
            REQUIRED_BLOCK => required_block = Some([fields.u32()?, fields.u32()?, fields.u32()?]),
            PARAMETER | LARGE_LIST_PARAMETER => {
                let (_index, ordinal, offset) = (fields.u32()?, fields.u16()?, fields.u16()?);
                let size = match record.id {
                    PARAMETER => fields.u32()? >> 18,
                    _ => fields.u16()?.into(),
                };
                numbered.push((usize::from(ordinal), Parameter { offset: offset.into(), size }));
            }
            _ => {}
        }
    }
    numbered.sort_by_key(|(ordinal, _)| *ordinal);
    if numbered.iter().enumerate().any(|(index, (ordinal, _))| index != *ordinal) {
        return Err(format!("kernel `{name}` skips or repeats a parameter").into());
    }
    let parameters = numbered.into_iter().map(|(_, parameter)| parameter).collect();
    let signature = Some(Signature::new(name, parameters)?);
    Ok(Kernel { signature, required_block, resources, dispatch: None })
}

struct Attribute<'a> {
    id: u8,
    value: u16,
    payload: &'a [u8],
}

impl<'a> Attribute<'a> {
    fn list(file: &Elf<'a>, section: Option<&Section>) -> Result<Vec<Self>, Cause> {
        let bytes = section.map_or(Ok(&[][..]), |section| file.data(section))?;
        let mut records = Reader::new(bytes, "a section of attributes");
        let mut all = Vec::new();
        while !records.is_empty() {
            let (format, id, value) = (records.u8()?, records.u8()?, records.u16()?);
            let payload = records.bytes(if format == SIZED { value.into() } else { 0 })?;
            if [REQUIRED_BLOCK, PARAMETER, REGISTERS, LARGE_LIST_PARAMETER, COMPAT_EXACT_MATCH]
                .contains(&id)
            {
                all.push(Self { id, value, payload });
            }
        }
        Ok(all)
    }

    fn fields(&self) -> Reader<'a> {
        Reader::new(self.payload, "an attribute")
    }
}
