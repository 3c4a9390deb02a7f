//! Reads an ELF file, and checks that each of its tables is in bounds.
//!
//! The vendors' loaders ignore an image's length and trust these tables, so the check comes before
//! any loader runs.

use object::read::elf::{FileHeader, ProgramHeader, Rel, Rela, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as Le, SectionIndex, elf};

use crate::error::Cause;
use crate::reader::slice;

pub type Header = elf::FileHeader64<Le>;
pub type Section = elf::SectionHeader64<Le>;

/// Limits the total length of names to this multiple of the file's size. Names may overlap in the
/// string table, so a small file could otherwise expand to a vast amount of text.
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

/// A named symbol that lies in a section.
pub struct Definition<'a> {
    pub name: &'a str,
    /// The symbol's index in its table.
    pub index: usize,
    pub symbol: &'a elf::Sym64<Le>,
    pub section_index: usize,
    section: &'a Section,
}

impl Definition<'_> {
    pub fn is(&self, kind: elf::SymbolType) -> bool {
        self.symbol.st_type() == kind
    }

    /// Returns the symbol's size, or an error if it extends past its section.
    pub fn size(&self) -> Result<u64, Cause> {
        let size = self.symbol.st_size(Le);
        match self.offset().checked_add(size).is_some_and(|end| end <= self.section.sh_size(Le)) {
            true => Ok(size),
            false => Err(format!("`{}` runs past the end of its section", self.name).into()),
        }
    }

    fn offset(&self) -> u64 {
        self.symbol.st_value(Le).wrapping_sub(self.section.sh_addr(Le))
    }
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

    pub fn segments(&self) -> Result<&'a [elf::ProgramHeader64<Le>], Cause> {
        Ok(self.header.program_headers(Le, self.bytes)?)
    }

    /// Returns every section with its name.
    pub fn sections(&self) -> Result<Vec<(&'a str, &'a Section)>, Cause> {
        let mut names = self.names();
        let named = |section| Ok((names(self.sections.section_name(Le, section)?)?, section));
        self.sections.iter().map(named).collect()
    }

    pub fn data(&self, section: &Section) -> Result<&'a [u8], Cause> {
        Ok(section.data(Le, self.bytes)?)
    }

    /// Returns the named symbols that the symbol table of this type defines.
    pub fn definitions(&self, table: elf::SectionType) -> Result<Vec<Definition<'a>>, Cause> {
        let table = self.sections.symbols(Le, self.bytes, table)?;
        let mut names = self.names();
        let mut defined = Vec::new();
        for (index, symbol) in table.enumerate() {
            let name = names(table.symbol_name(Le, symbol)?)?;
            if !name.is_empty() && !symbol.is_undefined(Le) && !symbol.is_absolute(Le) {
                let home = table.symbol_section(Le, symbol, index)?;
                let (SectionIndex(section_index), section) = home
                    .and_then(|home| Some((home, self.sections.section(home).ok()?)))
                    .ok_or_else(|| format!("`{name}` lies in no section"))?;
                defined.push(Definition { name, index: index.0, symbol, section_index, section });
            }
        }
        Ok(defined)
    }

    /// Returns the initial bytes of a variable.
    pub fn contents(&self, variable: &Definition<'_>) -> Result<&'a [u8], Cause> {
        slice(self.data(variable.section)?, variable.offset(), variable.size()?, "a variable")
    }

    /// Checks that each relocation names an existing symbol, and targets an address that the loader
    /// may write. That is an address within its target section or, if it has none, one that
    /// `is_loaded` accepts.
    pub fn check_relocations(&self, is_loaded: impl Fn(u64) -> bool) -> Result<(), Cause> {
        let mut budget = self.bytes.len();
        for section in self.sections.iter() {
            let (with_addends, without) =
                (section.rela(Le, self.bytes)?, section.rel(Le, self.bytes)?);
            let Some(table) =
                with_addends.map(|(_, table)| table).or(without.map(|(_, table)| table))
            else {
                continue;
            };
            let size = section.sh_size(Le) as usize;
            budget = budget.checked_sub(size).ok_or("its relocations overlap")?;
            let symbols = self.sections.section(table).map_or(0, |table| table.sh_size(Le))
                / size_of::<elf::Sym64<Le>>() as u64;
            let target = match section.info_link(Le) {
                SectionIndex(0) => None,
                index => Some(self.sections.section(index)?),
            };
            let with_addends = with_addends.into_iter().flat_map(|(all, _)| all);
            let without = without.into_iter().flat_map(|(all, _)| all);
            let relocations = with_addends
                .map(|one| (Rela::r_offset(one, Le), Rela::r_sym(one, Le, false)))
                .chain(without.map(|one| (Rel::r_offset(one, Le), Rel::r_sym(one, Le))));
            for (place, symbol) in relocations {
                let within = |to: &Section| place.wrapping_sub(to.sh_addr(Le)) < to.sh_size(Le);
                if u64::from(symbol) >= symbols.max(1) {
                    return Err("a relocation names a symbol that does not exist".into());
                } else if !target.map_or_else(|| is_loaded(place), within) {
                    return Err(format!("a relocation at {place:#x} lies outside the image").into());
                }
            }
        }
        Ok(())
    }

    /// Returns a decoder for names, which fails once their total exceeds [`MAX_NAME_EXPANSION`].
    fn names(&self) -> impl FnMut(&'a [u8]) -> Result<&'a str, Cause> {
        let mut budget = self.bytes.len() * MAX_NAME_EXPANSION;
        move |name| {
            budget = budget.checked_sub(name.len()).ok_or("its names overlap too much")?;
            Ok(str::from_utf8(name).map_err(|_| "a name is not UTF-8")?)
        }
    }
}
