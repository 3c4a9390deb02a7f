//! The kernels' signatures, in the terms that matter to a Rust caller.

/// The kernels of one source, and the structs that their parameters refer to.
#[derive(Default)]
pub struct Signatures {
    pub kernels: Vec<Kernel>,
    pub structs: Vec<Struct>,
}

pub struct Kernel {
    pub name: String,
    pub parameters: Vec<Field>,
}

pub struct Struct {
    pub name: String,
    pub size: u64,
    pub fields: Vec<Field>,
}

/// A struct's field, or a kernel's parameter.
pub struct Field {
    pub name: String,
    pub offset: u64,
    pub ty: Type,
}

/// A C type, without its typedefs and qualifiers.
pub enum Type {
    /// `kind` is `i`, `u` or `f`, as in the names of Rust's numbers.
    Number {
        kind: char,
        size: u64,
    },
    /// A pointer has no target if it is `void *`, or if Rust has no matching type.
    Pointer(Option<Box<Type>>),
    Array(Box<Type>, u64),
    /// `OH_ARRAY(T)`, which is a pointer and a length.
    OwnedArray(Box<Type>),
    /// An index into [`Signatures::structs`], since a struct may refer to itself.
    Struct(usize),
    /// A type of this size that Rust has no match for, such as `long double`.
    Opaque(u64),
}

impl Signatures {
    pub fn size_of(&self, ty: &Type) -> u64 {
        match ty {
            Type::Number { size, .. } | Type::Opaque(size) => *size,
            Type::Pointer(_) => 8,
            Type::Array(element, length) => self.size_of(element) * length,
            Type::OwnedArray(_) => 16,
            Type::Struct(index) => self.structs[*index].size,
        }
    }

    /// Returns the alignment of the Rust type, which may be less than that of the C type.
    pub fn align_of(&self, ty: &Type) -> u64 {
        match ty {
            Type::Number { size, .. } => *size,
            Type::Pointer(_) | Type::OwnedArray(_) => 8,
            Type::Array(element, _) => self.align_of(element),
            Type::Struct(index) => {
                let parent = &self.structs[*index];
                let aligned = parent.fields.iter().filter(|field| self.is_aligned(parent, field));
                aligned.map(|field| self.align_of(&field.ty)).max().unwrap_or(1)
            }
            Type::Opaque(_) => 1,
        }
    }

    /// Whether `#[repr(C)]` can put a field at its offset. In a packed struct it may not.
    pub fn is_aligned(&self, parent: &Struct, field: &Field) -> bool {
        let alignment = self.align_of(&field.ty);
        field.offset.is_multiple_of(alignment) && parent.size.is_multiple_of(alignment)
    }

    /// Whether a value holds no `OH_ARRAY`, which would own memory in the guest.
    pub fn is_plain(&self, ty: &Type) -> bool {
        match ty {
            Type::OwnedArray(_) => false,
            Type::Array(element, _) => self.is_plain(element),
            Type::Struct(index) => {
                self.structs[*index].fields.iter().all(|field| self.is_plain(&field.ty))
            }
            Type::Number { .. } | Type::Pointer(_) | Type::Opaque(_) => true,
        }
    }
}
