//! What CPU images and cubins share: an ELF file whose every table is in bounds.
//!
//! Loaders take no length and trust these tables, so they are checked before any loader runs.

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as Le, elf};

use crate::Cause;
use crate::reader::slice;

pub type Header = elf::FileHeader64<Le>;
pub type Symbol = elf::Sym64<Le>;

/// Names may share bytes, so that a small file could otherwise spell out a vast amount of text.
const MAX_NAME_EXPANSION: usize = 4;

pub fn header(bytes: &[u8]) -> Result<&Header, Cause> {
    slice(bytes, 0, size_of::<Header>() as u64, "the header")?;
    let header = Header::parse(bytes).map_err(|_| "it is not a 64-bit ELF file")?;
    header.endian().map_err(|_| "it is not little-endian")?;
    Ok(header)
}

pub fn machine(header: &Header) -> elf::Machine {
    header.e_machine(Le)
}

/// A checked ELF file.
pub struct Elf<'a> {
    pub header: &'a Header,
    bytes: &'a [u8],
    sections: SectionTable<'a, Header>,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Cause> {
        let header = header(bytes)?;
        let table = |offset, count: u16, size: u16, what| {
            slice(bytes, offset, u64::from(count) * u64::from(size), what)
        };
        table(header.e_phoff(Le), header.e_phnum(Le), header.e_phentsize(Le), "the segment table")?;
        table(header.e_shoff(Le), header.e_shnum(Le), header.e_shentsize(Le), "the section table")?;

        for segment in header.program_headers(Le, bytes)? {
            slice(bytes, segment.p_offset(Le), segment.p_filesz(Le), "a segment")?;
        }
        let sections = header.sections(Le, bytes)?;
        if sections.is_empty() {
            return Err("it has no section table".into());
        }
        for (index, section) in sections.enumerate() {
            if let Some((offset, size)) = section.file_range(Le) {
                slice(bytes, offset, size, "a section")?;
            }
            if section.sh_link(Le) as usize >= sections.len() {
                return Err(format!("section {index} links to one that does not exist").into());
            }
        }
        Ok(Self { header, bytes, sections })
    }

    /// The name and contents of every section.
    pub fn sections(&self) -> Result<Vec<(&'a str, &'a [u8])>, Cause> {
        let mut names = self.names();
        let section = |section: &elf::SectionHeader64<Le>| {
            let name = names(self.sections.section_name(Le, section)?)?;
            Ok((name, section.data(Le, self.bytes)?))
        };
        self.sections.iter().map(section).collect()
    }

    /// The named symbols that the table of this type defines.
    pub fn definitions(
        &self,
        table: elf::SectionType,
    ) -> Result<Vec<(&'a str, &'a Symbol)>, Cause> {
        let table = self.sections.symbols(Le, self.bytes, table)?;
        let mut names = self.names();
        let mut defined = Vec::new();
        for symbol in table.iter() {
            let name = names(table.symbol_name(Le, symbol)?)?;
            if !name.is_empty() && !symbol.is_undefined(Le) && !symbol.is_absolute(Le) {
                self.section_of(symbol).map_err(|_| format!("`{name}` lies in no section"))?;
                defined.push((name, symbol));
            }
        }
        Ok(defined)
    }

    /// The initial bytes of a variable.
    pub fn contents(&self, symbol: &Symbol) -> Result<&'a [u8], Cause> {
        let section = self.section_of(symbol)?;
        let offset = symbol.st_value(Le).wrapping_sub(section.sh_addr(Le));
        slice(section.data(Le, self.bytes)?, offset, symbol.st_size(Le), "a variable")
    }

    fn section_of(&self, symbol: &Symbol) -> object::Result<&'a elf::SectionHeader64<Le>> {
        self.sections.section(object::SectionIndex(symbol.st_shndx(Le).0.into()))
    }

    /// Decodes names, until they add up to more text than the file can honestly hold.
    fn names(&self) -> impl FnMut(&'a [u8]) -> Result<&'a str, Cause> {
        let mut budget = self.bytes.len() * MAX_NAME_EXPANSION;
        move |name| {
            budget = budget.checked_sub(name.len()).ok_or("its names overlap too much")?;
            Ok(str::from_utf8(name).map_err(|_| "a name is not UTF-8")?)
        }
    }
}
