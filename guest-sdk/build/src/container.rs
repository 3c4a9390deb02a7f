//! Writes the container that a guest embeds: one LLVM OffloadBinary for each image, end to end.
//!
//! The agent's reader is not used here, so that a guest's build does not have to compile it.

use std::fmt;

const MAGIC: [u8; 4] = [0x10, 0xFF, 0x10, 0xAD];
const VERSION: u32 = 1;
const HEADER_BYTES: usize = 32;
const ENTRY_BYTES: usize = 40;

/// The kind of code in an image.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Cpu,
    Ptx,
    Cubin,
    Amd,
}

impl Format {
    /// ptxas tells PTX by this extension.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Cpu => "so",
            Self::Ptx => "ptx",
            Self::Cubin => "cubin",
            Self::Amd => "hsaco",
        }
    }

    /// LLVM's `ImageKind` and target triple.
    fn kind_and_triple(self) -> (usize, &'static str) {
        match self {
            Self::Cpu => (1, "x86_64-unknown-linux-gnu"),
            Self::Ptx => (5, "nvptx64-nvidia-cuda"),
            Self::Cubin => (3, "nvptx64-nvidia-cuda"),
            Self::Amd => (1, "amdgcn-amd-amdhsa"),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cpu => "a CPU image",
            Self::Ptx => "PTX",
            Self::Cubin => "a cubin",
            Self::Amd => "an AMD code object",
        })
    }
}

/// Wraps an image in an OffloadBinary. `architecture` is a name such as `x86-64-v3` or `sm_90`.
pub fn wrap(format: Format, architecture: &str, image: &[u8]) -> Vec<u8> {
    let (kind, triple) = format.kind_and_triple();
    let keys_and_values = ["triple", triple, "arch", architecture];

    // The header and the entry are filled in last, when the offsets are known.
    let table_offset = HEADER_BYTES + ENTRY_BYTES;
    let mut binary = vec![0; table_offset + 8 * keys_and_values.len()];
    let table =
        keys_and_values.map(|string| append(&mut binary, &[string.as_bytes(), b"\0"].concat()));
    pad(&mut binary);
    let image_offset = append(&mut binary, image);
    pad(&mut binary);

    let header = [binary.len(), HEADER_BYTES, ENTRY_BYTES];
    let entry = [kind, table_offset, table.len() / 2, image_offset, image.len()];
    let mut start = [MAGIC, VERSION.to_le_bytes()].concat();
    for word in header.into_iter().chain(entry).chain(table) {
        start.extend((word as u64).to_le_bytes());
    }
    binary[..start.len()].copy_from_slice(&start);
    binary
}

/// Returns the offset at which the bytes were appended.
fn append(binary: &mut Vec<u8>, bytes: &[u8]) -> usize {
    binary.extend(bytes);
    binary.len() - bytes.len()
}

fn pad(binary: &mut Vec<u8>) {
    binary.resize(binary.len().next_multiple_of(8), 0);
}
