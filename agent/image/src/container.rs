//! LLVM's OffloadBinary, the container for images of several architectures.
//!
//! One binary holds one image, and a container is several of them end to end.

use crate::reader::{Reader, slice};
use crate::{Architecture, Cause, Error, Format, damaged};

const MAGIC: [u8; 4] = [0x10, 0xFF, 0x10, 0xAD];
const VERSION: u32 = 1;
const HEADER_BYTES: u64 = 32;
const ENTRY_BYTES: u64 = 40;
const MAX_MEMBERS: usize = 256;
const MAX_STRINGS: u64 = 64;
const MAX_STRING_BYTES: usize = 256;

/// One image, not yet checked.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// The architecture or else the triple that its container gives; empty for a bare image.
    pub label: &'a str,
    /// The image.
    pub bytes: &'a [u8],
}

/// The images of a container. Anything else counts as one bare image.
pub fn members(bytes: &[u8]) -> Result<Vec<Member<'_>>, Error> {
    if !bytes.starts_with(&MAGIC) {
        return Ok(vec![Member { label: "", bytes }]);
    }
    let whole = |(members, length): (_, usize)| match bytes[length..].iter().all(|&b| b == 0) {
        true => Ok(members),
        false => Err(format!("stray bytes follow its last image at {length}").into()),
    };
    read_run(bytes).and_then(whole).map_err(damaged("OffloadBinary"))
}

/// The containers that lie anywhere in `bytes`, such as in a guest's data.
pub fn find_containers(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut found = Vec::new();
    while let Some(start) = memchr::memmem::find(bytes, &MAGIC) {
        bytes = &bytes[start..];
        let length = read_run(bytes).map(|(_, length)| length).ok();
        found.extend(length.map(|length| &bytes[..length]));
        bytes = &bytes[length.unwrap_or(MAGIC.len())..];
    }
    found
}

/// Reads binaries for as long as one follows another, and gives the bytes that they take.
fn read_run(bytes: &[u8]) -> Result<(Vec<Member<'_>>, usize), Cause> {
    let mut members = Vec::new();
    let mut length = 0;
    while bytes[length..].starts_with(&MAGIC) {
        if members.len() == MAX_MEMBERS {
            return Err(format!("it has more than {MAX_MEMBERS} images").into());
        }
        let (member, size) = read_binary(&bytes[length..])?;
        members.push(member);
        length = (length + size).next_multiple_of(8).min(bytes.len());
    }
    Ok((members, length))
}

fn read_binary(bytes: &[u8]) -> Result<(Member<'_>, usize), Cause> {
    let mut header = Reader::new(&bytes[MAGIC.len()..], "the header");
    let version = header.u32()?;
    if version != VERSION {
        return Err(format!("it has version {version}, and offhost reads {VERSION}").into());
    }
    let binary = slice(bytes, 0, header.u64()?, "a binary")?;

    let mut entry = Reader::new(slice(binary, header.u64()?, ENTRY_BYTES, "an entry")?, "an entry");
    let _kinds_and_flags = entry.u64()?;
    let (strings_offset, string_count) = (entry.u64()?, entry.u64()?);
    let image = slice(binary, entry.u64()?, entry.u64()?, "an image")?;
    if string_count > MAX_STRINGS {
        return Err(format!("an entry has more than {MAX_STRINGS} strings").into());
    }

    let pairs = slice(binary, strings_offset, string_count * 16, "the string list")?;
    let mut pairs = Reader::new(pairs, "the string list");
    let mut label = "";
    while !pairs.is_empty() {
        let (key, value) = (pairs.u64()?, pairs.u64()?);
        match string(binary, key)? {
            "arch" if !string(binary, value)?.is_empty() => label = string(binary, value)?,
            "triple" if label.is_empty() => label = string(binary, value)?,
            _ => {}
        }
    }
    Ok((Member { label, bytes: image }, binary.len()))
}

fn string(binary: &[u8], offset: u64) -> Result<&str, Cause> {
    let rest = binary.get(offset as usize..).ok_or("a string lies past the end")?;
    let rest = &rest[..rest.len().min(MAX_STRING_BYTES)];
    let length = memchr::memchr(0, rest).ok_or("a string has no end")?;
    Ok(str::from_utf8(&rest[..length])?)
}

/// Appends an image to a container.
pub fn pack(container: &mut Vec<u8>, format: Format, architecture: Architecture, image: &[u8]) {
    let (image_kind, triple): (u64, _) = match format {
        Format::Elf => (1, "x86_64-unknown-linux-gnu"),
        Format::Cubin => (3, "nvptx64-nvidia-cuda"),
        Format::Ptx => (5, "nvptx64-nvidia-cuda"),
    };
    let strings = ["triple", triple, "arch", &architecture.to_string()];

    let list_offset = HEADER_BYTES + ENTRY_BYTES;
    let text_offset = list_offset + 8 * strings.len() as u64;
    let mut text = Vec::new();
    let list = strings.map(|string| {
        let offset = text_offset + text.len() as u64;
        text.extend(string.bytes().chain([0]));
        offset
    });
    let image_offset = (text_offset + text.len() as u64).next_multiple_of(8);
    let size = (image_offset + image.len() as u64).next_multiple_of(8);
    let header = [size, HEADER_BYTES, ENTRY_BYTES];
    let entry = [image_kind, list_offset, list.len() as u64 / 2, image_offset, image.len() as u64];

    let start = container.len();
    container.extend(MAGIC.into_iter().chain(VERSION.to_le_bytes()));
    container.extend(header.iter().chain(&entry).chain(&list).flat_map(|word| word.to_le_bytes()));
    container.extend(text);
    container.resize(start + image_offset as usize, 0);
    container.extend(image);
    container.resize(start + size as usize, 0);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_images() -> Vec<u8> {
        let mut container = Vec::new();
        pack(&mut container, Format::Elf, Architecture::X86(3), b"first");
        pack(&mut container, Format::Ptx, "sm_75".parse().unwrap(), b"the second");
        container
    }

    #[test]
    fn what_is_packed_is_read_back() {
        let container = two_images();
        let read: Vec<_> =
            members(&container).unwrap().iter().map(|m| (m.label, m.bytes)).collect();
        assert_eq!(read, [("x86-64-v3", &b"first"[..]), ("sm_75", b"the second")]);
    }

    #[test]
    fn a_container_is_found_among_other_data() {
        let container = two_images();
        let data = [b"text", &MAGIC[..], b"not one", &container, b"more text"].concat();
        assert_eq!(find_containers(&data), [&container[..]]);
    }

    #[test]
    fn a_cut_container_is_damaged() {
        let container = two_images();
        let error = members(&container[..container.len() - 9]).unwrap_err().to_string();
        assert!(error.starts_with("damaged OffloadBinary: a binary"), "{error}");
    }
}
