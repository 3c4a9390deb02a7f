//! Writes the Rust code of the bindings: a struct for each C struct, and a method for each kernel.

use super::names::Scope;
use super::signatures::{Field, Kernel, Signatures, Struct, Type};

/// The code keeps C's names, and a guest may use only a part of it.
const ALLOW: &str = "#[allow(dead_code, nonstandard_style, clippy::all, clippy::pedantic)]";

/// The types that the generated code names without a path.
const TAKEN_TYPES: &str = "Kernels bool f32 f64 i8 i16 i32 i64 u8 u16 u32 u64";
const TAKEN_METHODS: &str = "clone load on program";

/// `source` is the name that `include_kernels!` finds the container by.
pub fn write(signatures: &Signatures, source: &str) -> String {
    let mut types = Scope::new(TAKEN_TYPES);
    let struct_names = signatures.structs.iter().map(|it| types.declare(&it.name)).collect();
    let writer = Writer { signatures, struct_names };
    let structs: String = (0..signatures.structs.len()).map(|it| writer.structure(it)).collect();
    structs + &writer.kernels(source)
}

struct Writer<'a> {
    signatures: &'a Signatures,
    struct_names: Vec<String>,
}

/// A field of a generated struct.
struct RustField {
    name: String,
    ty: String,
    zero: String,
}

impl Writer<'_> {
    fn kernels(&self, source: &str) -> String {
        let kernels = &self.signatures.kernels;
        let names: Vec<_> = kernels.iter().map(|kernel| &kernel.name).collect();
        let mut scope = Scope::new(TAKEN_METHODS);
        let method = |(index, kernel): (_, &Kernel)| {
            self.method(&scope.declare(&kernel.name), index, kernel)
        };
        let methods: String = kernels.iter().enumerate().map(method).collect();
        format!(
            "/// The kernels of one source file, loaded on a device.
#[derive(Clone)]
{ALLOW}
pub struct Kernels(::offhost_guest::KernelTable);

{ALLOW}
impl Kernels {{
    /// Loads the kernels. They are launched on the device's default queue.
    pub fn load(device: &::offhost_guest::Device) -> ::offhost_guest::Result<Self> {{
        let program = device.load(::offhost_guest::include_kernels!({source:?}))?;
        Ok(Self(::offhost_guest::KernelTable::new(program, &{names:?})))
    }}

    /// Returns the same kernels, to be launched on another queue.
    pub fn on(&self, queue: &::offhost_guest::Queue) -> Self {{
        Self(self.0.on(queue))
    }}

    /// Returns the program, which has the globals and the untyped kernels.
    pub fn program(&self) -> &::offhost_guest::Program {{
        self.0.program()
    }}
{methods}}}
"
        )
    }

    fn method(&self, name: &str, index: usize, kernel: &Kernel) -> String {
        let mut scope = Scope::new("grid");
        let (mut parameters, mut arguments) = (String::new(), Vec::new());
        for Field { name, ty, .. } in &kernel.parameters {
            let name = scope.declare(name);
            parameters += &format!("        mut {name}: {},\n", self.parameter_type(ty));
            arguments.push(format!("&mut {name}"));
        }
        format!(
            "
    /// Launches `{c_name}`. It waits only if a clause among the arguments copies back.
    #[inline]
    pub fn {name}(
        &self,
        grid: ::offhost_guest::Grid,
{parameters}    ) -> ::offhost_guest::Result<()> {{
        self.0.launch({index}, grid, &mut [{arguments}])
    }}
",
            c_name = kernel.name,
            arguments = arguments.join(", "),
        )
    }

    fn structure(&self, index: usize) -> String {
        let (structure, name) = (&self.signatures.structs[index], &self.struct_names[index]);
        let copy = if self.signatures.is_plain(&Type::Struct(index)) { "Copy, " } else { "" };
        let (mut fields, mut zeros) = (String::new(), String::new());
        for RustField { name, ty, zero } in self.fields(structure) {
            fields += &format!("    pub {name}: {ty},\n");
            zeros += &format!("            {name}: {zero},\n");
        }
        // `Default` cannot be derived for arrays of more than 32 elements.
        format!(
            "/// The kernels' `{c_name}`.
#[derive(Clone, {copy}Debug, PartialEq, ::offhost_guest::Mappable)]
#[repr(C)]
#[allow(missing_docs)]
{ALLOW}
pub struct {name} {{
{fields}}}

{ALLOW}
impl ::core::default::Default for {name} {{
    fn default() -> Self {{
        Self {{
{zeros}        }}
    }}
}}

",
            c_name = structure.name,
        )
    }

    /// Lists the fields that give a `#[repr(C)]` struct the size and offsets of the C struct.
    ///
    /// A misaligned field becomes its bytes, and a gap that Rust would not leave becomes a field.
    fn fields(&self, structure: &Struct) -> Vec<RustField> {
        let (mut scope, mut fields) = (Scope::new(""), Vec::new());
        let mut add = |name: &str, ty: &Type| {
            fields.push(RustField {
                name: scope.declare(name),
                ty: self.value_type(ty),
                zero: zero(ty),
            });
        };
        let (mut end, mut struct_alignment) = (0_u64, 1);
        for field in &structure.fields {
            let size = self.signatures.size_of(&field.ty);
            let is_aligned = self.signatures.is_aligned(structure, field);
            let ty = if is_aligned { &field.ty } else { &Type::Opaque(size) };
            let alignment = self.signatures.align_of(ty);
            if end.next_multiple_of(alignment) < field.offset {
                add("padding", &Type::Opaque(field.offset - end));
            }
            add(&field.name, ty);
            (end, struct_alignment) = (field.offset + size, alignment.max(struct_alignment));
        }
        if end.next_multiple_of(struct_alignment) < structure.size {
            add("padding", &Type::Opaque(structure.size - end));
        }
        fields
    }

    fn parameter_type(&self, ty: &Type) -> String {
        match ty {
            Type::Pointer(Some(target)) => {
                format!("impl ::offhost_guest::PointerTo<{}>", self.value_type(target))
            }
            Type::Pointer(None) => "impl ::offhost_guest::Pointer".into(),
            value => self.value_type(value),
        }
    }

    fn value_type(&self, ty: &Type) -> String {
        match ty {
            Type::Number { kind, size } => format!("{kind}{}", 8 * size),
            Type::Pointer(_) => "::offhost_guest::DeviceAddress".into(),
            Type::Array(element, length) => format!("[{}; {length}]", self.value_type(element)),
            Type::OwnedArray(element) => {
                format!("::offhost_guest::Array<{}>", self.value_type(element))
            }
            Type::Struct(index) => self.struct_names[*index].clone(),
            Type::Opaque(size) => format!("[u8; {size}]"),
        }
    }
}

/// Returns an expression for a value of zeros and empty arrays.
fn zero(ty: &Type) -> String {
    match ty {
        Type::Array(element, _) => format!("::core::array::from_fn(|_| {})", zero(element)),
        Type::Opaque(size) => format!("[0; {size}]"),
        _ => "::core::default::Default::default()".into(),
    }
}
