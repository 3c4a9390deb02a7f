//! NVIDIA's fatbin: cubins and PTX, each perhaps compressed.

use super::compression::{Method, Packing};
use super::entry::{Entry, add};
use crate::error::Cause;
use crate::reader::{Reader, slice};

pub const MAGIC: &[u8] = &0xBA55_ED50_u32.to_le_bytes();
const VERSION: u16 = 1;
const HEADER_BYTES: u16 = 16;
const ENTRY_BYTES: u32 = 64;

const PTX: u16 = 1;
const CUBIN: u16 = 2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

pub fn read<'a>(bytes: &'a [u8], entries: &mut Vec<Entry<'a>>) -> Result<usize, Cause> {
    let mut header = Reader::new(&bytes[MAGIC.len()..], "the header");
    let (version, header_bytes) = (header.u16()?, header.u16()?);
    if version != VERSION || header_bytes < HEADER_BYTES {
        return Err(format!("it has version {version} and a header of {header_bytes} bytes").into());
    }
    let body = slice(bytes, header_bytes.into(), header.u64()?, "its body")?;
    let mut rest = body;
    while !rest.is_empty() {
        let (entry, length) = read_entry(rest)?;
        add(entries, entry)?;
        rest = &rest[length..];
    }
    Ok(usize::from(header_bytes) + body.len())
}

fn read_entry(bytes: &[u8]) -> Result<(Entry<'_>, usize), Cause> {
    let mut fields = Reader::new(bytes, "an entry");
    let (kind, _version, header_bytes) = (fields.u16()?, fields.u16()?, fields.u32()?);
    let (padded_bytes, packed_bytes) = (fields.u64()?, fields.u32()?);
    let (sm, flags, unpacked_bytes) =
        (fields.skip(8)?.u32()?, fields.skip(8)?.u64()?, fields.skip(8)?.u64()?);
    if header_bytes < ENTRY_BYTES {
        return Err(format!("an entry has a header of only {header_bytes} bytes").into());
    }
    let padded = slice(bytes, header_bytes.into(), padded_bytes, "an image")?;

    let (label, method) = match kind {
        PTX | CUBIN if flags & ZSTD != 0 => (format!("sm_{sm}"), Some(Method::Zstd)),
        PTX | CUBIN => (format!("sm_{sm}"), (flags & LZ4 != 0).then_some(Method::Lz4)),
        _ => (format!("intermediate code for sm_{sm}"), None),
    };
    let entry = Entry {
        label: label.into(),
        bytes: match method {
            Some(_) => slice(padded, 0, packed_bytes.into(), "a compressed image")?,
            None => padded,
        },
        packing: method.map(|method| Packing { method, unpacked_bytes }),
    };
    Ok((entry, header_bytes as usize + padded.len()))
}
