//! The formats of images.

use std::fmt;

/// The kind of code in an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Format {
    /// An x86-64 shared object.
    Elf,
    /// NVIDIA's portable assembly, which the driver compiles.
    Ptx,
    /// NVIDIA machine code.
    Cubin,
    /// AMD machine code.
    CodeObject,
}

impl Format {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Elf => "ELF",
            Self::Ptx => "PTX",
            Self::Cubin => "cubin",
            Self::CodeObject => "AMD code object",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
