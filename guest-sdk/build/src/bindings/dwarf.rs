//! Reads the kernels' signatures from DWARF.
//!
//! On the CPU, `OH_KERNEL(name, ...)` declares `struct name_arguments_`. It has a field for each
//! parameter, and a last field `end_`.

use std::collections::HashMap;

use gimli::{AttributeValue, DwAt, DwTag, EndianSlice, LittleEndian, UnitOffset, UnitRef};
use object::{Object, ObjectSection};

use super::signatures::{Field, Kernel, Signatures, Struct, Type};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

const ARGUMENTS_SUFFIX: &str = "_arguments_";
const END_FIELD: &str = "end_";

/// Reads a shared object that was built from one source file.
pub fn read(library: &[u8]) -> Result<Signatures> {
    let file = object::File::parse(library)?;
    let dwarf = gimli::Dwarf::load(|id| {
        let data = file.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
        data.map(|data| Bytes::new(data, LittleEndian))
    })?;
    let unit = dwarf.unit(dwarf.units().next()?.ok_or("the compiler wrote none")?)?;
    let mut reader = Reader {
        unit: unit.unit_ref(&dwarf),
        typedef_names: HashMap::new(),
        struct_indices: HashMap::new(),
        signatures: Signatures::default(),
    };
    let root = unit.entry(unit.header.root_offset())?;
    for typedef in reader.children(&root, gimli::DW_TAG_typedef)? {
        reader.note_typedef(&typedef)?;
    }
    for structure in reader.children(&root, gimli::DW_TAG_structure_type)? {
        reader.add_if_kernel(&structure)?;
    }
    reader.signatures.kernels.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(reader.signatures)
}

struct Reader<'a> {
    unit: UnitRef<'a, Bytes<'a>>,
    /// The first typedef of each type. A struct is named after it, or else after its tag.
    typedef_names: HashMap<UnitOffset, String>,
    struct_indices: HashMap<UnitOffset, usize>,
    signatures: Signatures,
}

impl<'a> Reader<'a> {
    fn note_typedef(&mut self, typedef: &Entry<'a>) -> Result<()> {
        if let (Some(name), Some(target)) = (self.name(typedef)?, self.target(typedef)?) {
            self.typedef_names.entry(target.offset()).or_insert(name);
        }
        Ok(())
    }

    fn add_if_kernel(&mut self, structure: &Entry<'a>) -> Result<()> {
        let tag = self.name(structure)?.unwrap_or_default();
        let Some(name) = tag.strip_suffix(ARGUMENTS_SUFFIX) else { return Ok(()) };
        let mut parameters = self.fields(structure)?;
        if parameters.pop().is_some_and(|last| last.name == END_FIELD) {
            self.signatures.kernels.push(Kernel { name: name.to_owned(), parameters });
        }
        Ok(())
    }

    fn fields(&mut self, structure: &Entry<'a>) -> Result<Vec<Field>> {
        let members = self.children(structure, gimli::DW_TAG_member)?;
        let field = |member| {
            Ok(Field {
                name: self.name(member)?.unwrap_or("unnamed".into()),
                offset: number(member, gimli::DW_AT_data_member_location).unwrap_or(0),
                ty: self.type_of(member)?.ok_or("a field has no type")?,
            })
        };
        members.iter().map(field).collect()
    }

    /// Reads the type that an entry refers to. `void`, functions and incomplete types give `None`.
    fn type_of(&mut self, referrer: &Entry<'a>) -> Result<Option<Type>> {
        let Some(entry) = self.target(referrer)? else { return Ok(None) };
        let size = number(&entry, gimli::DW_AT_byte_size);
        Ok(match (entry.tag(), size) {
            (gimli::DW_TAG_pointer_type, _) => {
                let target = self.type_of(&entry)?.filter(|ty| !matches!(ty, Type::Opaque(_)));
                Some(Type::Pointer(target.map(Box::new)))
            }
            (gimli::DW_TAG_base_type, Some(size)) => Some(self.base_type(&entry, size)?),
            (gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type, Some(size)) => {
                Some(self.struct_type(&entry, size)?)
            }
            (gimli::DW_TAG_array_type, None) => self.array_type(&entry)?,
            (gimli::DW_TAG_subroutine_type, _) => None,
            (gimli::DW_TAG_enumeration_type, _) => self.type_of(&entry)?.or(size.map(Type::Opaque)),
            (_, Some(size)) => Some(Type::Opaque(size)),
            // Typedefs and qualifiers such as `const` have no size, and stand for their target.
            (_, None) => self.type_of(&entry)?,
        })
    }

    fn base_type(&self, entry: &Entry<'a>, size: u64) -> Result<Type> {
        let Some(AttributeValue::Encoding(encoding)) = entry.attr_value(gimli::DW_AT_encoding)
        else {
            return Ok(Type::Opaque(size));
        };
        let kind = match (encoding, size) {
            (gimli::DW_ATE_float, 4 | 8) => 'f',
            // A plain `char` is signed on x86-64, but it holds text or bytes, which are `u8` in
            // Rust.
            _ if self.name(entry)?.is_some_and(|name| name == "char") => 'u',
            (gimli::DW_ATE_signed | gimli::DW_ATE_signed_char, ..=8) => 'i',
            (
                gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_boolean,
                ..=8,
            ) => 'u',
            _ => return Ok(Type::Opaque(size)),
        };
        Ok(Type::Number { kind, size })
    }

    fn array_type(&mut self, entry: &Entry<'a>) -> Result<Option<Type>> {
        let Some(element) = self.type_of(entry)? else { return Ok(None) };
        // clang writes a count and GCC an upper bound. A flexible array member has neither.
        let length = |dimension| {
            let from_bound = || number(dimension, gimli::DW_AT_upper_bound)?.checked_add(1);
            number(dimension, gimli::DW_AT_count).or_else(from_bound).unwrap_or(0)
        };
        let dimensions = self.children(entry, gimli::DW_TAG_subrange_type)?;
        let nest = |inner, dimension| Type::Array(Box::new(inner), length(dimension));
        Ok(Some(dimensions.iter().rev().fold(element, nest)))
    }

    fn struct_type(&mut self, entry: &Entry<'a>, size: u64) -> Result<Type> {
        if let Some(&index) = self.struct_indices.get(&entry.offset()) {
            return Ok(Type::Struct(index));
        }
        let members = self.children(entry, gimli::DW_TAG_member)?;
        if self.is_owned_array(entry, &members)?
            && let Some(Type::Pointer(Some(element))) = self.type_of(&members[0])?
        {
            return Ok(Type::OwnedArray(element));
        }

        let name = self.typedef_names.get(&entry.offset()).cloned().or(self.name(entry)?);
        let name = name.unwrap_or("Unnamed".into());
        // The struct is registered before its fields are read, because they may refer back to it.
        let index = self.signatures.structs.len();
        self.struct_indices.insert(entry.offset(), index);
        self.signatures.structs.push(Struct { name, size, fields: Vec::new() });

        let has_bit_fields = members.iter().any(|member| member.has_attr(gimli::DW_AT_bit_size));
        self.signatures.structs[index].fields =
            if has_bit_fields || entry.tag() == gimli::DW_TAG_union_type {
                vec![Field { name: "bytes".into(), offset: 0, ty: Type::Opaque(size) }]
            } else {
                self.fields(entry)?
            };
        Ok(Type::Struct(index))
    }

    /// `OH_ARRAY(T)` expands to `struct { T *data; uint64_t length; }`.
    fn is_owned_array(&mut self, entry: &Entry<'a>, members: &[Entry<'a>]) -> Result<bool> {
        let [data, length] = members else { return Ok(false) };
        Ok(entry.tag() == gimli::DW_TAG_structure_type
            && self.name(entry)?.is_none()
            && self.name(data)?.is_some_and(|name| name == "data")
            && self.name(length)?.is_some_and(|name| name == "length")
            && matches!(self.type_of(length)?, Some(Type::Number { kind: 'u', size: 8 })))
    }

    fn children(&self, parent: &Entry<'a>, tag: DwTag) -> Result<Vec<Entry<'a>>> {
        let mut tree = self.unit.entries_tree(Some(parent.offset()))?;
        let (mut children, mut found) = (tree.root()?.children(), Vec::new());
        while let Some(child) = children.next()? {
            if child.entry().tag() == tag {
                found.push(child.entry().clone());
            }
        }
        Ok(found)
    }

    /// Follows an entry's `DW_AT_type`.
    fn target(&self, entry: &Entry<'a>) -> Result<Option<Entry<'a>>> {
        match entry.attr_value(gimli::DW_AT_type) {
            None => Ok(None),
            Some(AttributeValue::UnitRef(offset)) => Ok(Some(self.unit.entry(offset)?)),
            Some(_) => Err("a type is described in another unit".into()),
        }
    }

    fn name(&self, entry: &Entry<'a>) -> Result<Option<String>> {
        let Some(value) = entry.attr_value(gimli::DW_AT_name) else { return Ok(None) };
        Ok(Some(self.unit.attr_string(value)?.to_string_lossy().into_owned()))
    }
}

fn number(entry: &Entry<'_>, attribute: DwAt) -> Option<u64> {
    entry.attr_value(attribute)?.udata_value()
}
