//! clang's offload bundle, which hipcc makes, plain or compressed as a whole.

use super::compression::{Method, Packing};
use super::entry::{Entry, MAX_MEMBERS, add, too_many};
use crate::error::Cause;
use crate::reader::{Reader, slice};

pub const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED: &[u8] = b"CCOB";
const MAX_ID_BYTES: u64 = 256;
const HASH_BYTES: usize = 8;

pub fn read<'a>(bytes: &'a [u8], entries: &mut Vec<Entry<'a>>) -> Result<usize, Cause> {
    let mut list = Reader::new(&bytes[MAGIC.len()..], "the list of images");
    let count = list.u64()?;
    if count > MAX_MEMBERS as u64 {
        return Err(too_many());
    }
    let mut end = 0;
    for _ in 0..count {
        let (offset, length, id_bytes) = (list.u64()?, list.u64()?, list.u64()?);
        let image = slice(bytes, offset, length, "an image")?;
        end = end.max(offset as usize + image.len());
        if id_bytes > MAX_ID_BYTES {
            return Err(format!("an image's id has more than {MAX_ID_BYTES} bytes").into());
        }
        // Such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`. The host's entry is a placeholder.
        let id = str::from_utf8(list.bytes(id_bytes as usize)?)?;
        let target = id.split_once("--").map(|(_, target)| target).filter(|t| !t.is_empty());
        if !image.is_empty() {
            add(
                entries,
                Entry { label: target.unwrap_or(id).into(), bytes: image, packing: None },
            )?;
        }
    }
    Ok(end.max(bytes.len() - list.rest().len()))
}

pub fn read_compressed<'a>(bytes: &'a [u8], entries: &mut Vec<Entry<'a>>) -> Result<usize, Cause> {
    let mut header = Reader::new(&bytes[COMPRESSED.len()..], "the header");
    let (version, method) = (header.u16()?, header.u16()?);
    let (total_bytes, unpacked_bytes) = match version {
        1 => (bytes.len() as u64, header.u32()?.into()),
        2 => (header.u32()?.into(), header.u32()?.into()),
        3 => (header.u64()?, header.u64()?),
        _ => return Err(format!("it has version {version}; offhost reads 1 to 3").into()),
    };
    let method = match method {
        0 => Method::Zlib,
        1 => Method::Zstd,
        _ => return Err(format!("it has the unknown compression method {method}").into()),
    };
    let header_bytes = bytes.len() - header.skip(HASH_BYTES)?.rest().len();
    let whole = slice(bytes, 0, total_bytes, "its body")?;
    let packed = whole.get(header_bytes..).ok_or("it is shorter than its header")?;
    let packing = Some(Packing { method, unpacked_bytes });
    add(entries, Entry { label: "".into(), bytes: packed, packing })?;
    Ok(whole.len())
}
