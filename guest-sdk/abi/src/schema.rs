//! The interface as data, for generators, and the macros that declare it.

/// A parameter of a call, or a field of a record.
pub struct Field {
    /// Its name.
    pub name: &'static str,
    /// Its Rust type, as written.
    pub ty: &'static str,
    /// Its description, if it is a record's field.
    pub doc: &'static str,
}

/// A call with its parameters, or a record with its fields.
pub struct Item {
    /// Its name.
    pub name: &'static str,
    /// Its description.
    pub doc: &'static str,
    /// Parameters or fields, in order.
    pub fields: &'static [Field],
}

/// A named number.
pub struct Constant {
    /// Its name within its set.
    pub name: &'static str,
    /// Its description.
    pub doc: &'static str,
    /// Its value.
    pub value: u32,
}

/// An enumeration or a set of flags.
pub struct ConstantSet {
    /// The name of its Rust type.
    pub name: &'static str,
    /// Its description.
    pub doc: &'static str,
    /// Its members.
    pub constants: &'static [Constant],
}

pub use crate::calls::CALLS;
pub use crate::constants::{ENUMERATIONS, FLAG_SETS};
pub use crate::records::RECORDS;

macro_rules! constant_set {
    ($name:ident, $($doc:literal)*, $($member:ident, $($member_doc:literal)*, $value:expr;)*) => {
        $crate::schema::ConstantSet {
            name: stringify!($name),
            doc: concat!($($doc),*),
            constants: &[$($crate::schema::Constant {
                name: stringify!($member),
                doc: concat!($($member_doc),*),
                value: $value,
            }),*],
        }
    };
}

macro_rules! enumerations {
    ($($(#[doc = $doc:literal])* enum $name:ident $(: $growth:ident)? {
        $($(#[doc = $member_doc:literal])* $member:ident = $value:literal,)*
    })*) => {
        $(
            $(#[doc = $doc])*
            $(#[$growth])?
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
            #[repr(u32)]
            pub enum $name {
                $($(#[doc = $member_doc])* $member = $value,)*
            }

            impl $name {
                /// The member with this number, if there is one.
                pub const fn from_raw(raw: u32) -> Option<Self> {
                    match raw {
                        $($value => Some(Self::$member),)*
                        _ => None,
                    }
                }
            }
        )*

        /// Every enumeration.
        pub const ENUMERATIONS: &[$crate::schema::ConstantSet] =
            &[$(constant_set!($name, $($doc)*, $($member, $($member_doc)*, $value;)*)),*];
    };
}

macro_rules! flag_sets {
    ($($(#[doc = $doc:literal])* flags $name:ident {
        $($(#[doc = $member_doc:literal])* $member:ident = $value:literal,)*
    })*) => {
        $(
            $(#[doc = $doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            #[derive(bytemuck::Pod, bytemuck::Zeroable)]
            #[repr(transparent)]
            pub struct $name(u32);

            bitflags::bitflags! {
                impl $name: u32 {
                    $($(#[doc = $member_doc])* const $member = $value;)*
                }
            }
        )*

        /// Every set of flags.
        pub const FLAG_SETS: &[$crate::schema::ConstantSet] =
            &[$(constant_set!($name, $($doc)*, $($member, $($member_doc)*, $value;)*)),*];
    };
}

macro_rules! records {
    ($($(#[doc = $doc:literal])* record $name:ident {
        $($(#[doc = $field_doc:literal])* $field:ident: $ty:ty,)*
    })*) => {
        $(
            $(#[doc = $doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
            #[repr(C)]
            pub struct $name {
                /// The size of this record in bytes.
                pub size: u32,
                $($(#[doc = $field_doc])* pub $field: $ty,)*
            }

            impl $crate::Record for $name {
                const NAME: &'static str = stringify!($name);

                #[inline]
                fn new() -> Self {
                    Self { size: size_of::<Self>() as u32, ..bytemuck::Zeroable::zeroed() }
                }
            }
        )*

        /// Every record.
        pub const RECORDS: &[$crate::schema::Item] = &[$($crate::schema::Item {
            name: stringify!($name),
            doc: concat!($($doc),*),
            fields: &[
                $crate::schema::Field {
                    name: "size",
                    ty: "u32",
                    doc: "The size of this record in bytes.",
                },
                $($crate::schema::Field {
                    name: stringify!($field),
                    ty: stringify!($ty),
                    doc: concat!($($field_doc),*),
                }),*
            ],
        }),*];
    };
}
