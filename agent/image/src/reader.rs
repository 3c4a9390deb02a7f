//! Checked little-endian reads.

use crate::error::Cause;

/// Returns the `length` bytes at `offset`, or an error that says `what` runs past the end.
pub fn slice<'a>(bytes: &'a [u8], offset: u64, length: u64, what: &str) -> Result<&'a [u8], Cause> {
    offset.checked_add(length).and_then(|end| bytes.get(offset as usize..end as usize)).ok_or_else(
        || {
            let total = bytes.len();
            format!("{what} ({length} bytes at {offset}) runs past the end at {total}").into()
        },
    )
}

/// A cursor over the fields of one structure.
pub struct Reader<'a> {
    rest: &'a [u8],
    what: &'static str,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], what: &'static str) -> Self {
        Self { rest: bytes, what }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn skip(&mut self, length: usize) -> Result<&mut Self, Cause> {
        self.bytes(length).map(|_| self)
    }

    pub fn bytes(&mut self, length: usize) -> Result<&'a [u8], Cause> {
        self.rest.split_off(..length).ok_or_else(|| format!("{} is cut short", self.what).into())
    }

    pub fn u8(&mut self) -> Result<u8, Cause> {
        Ok(self.bytes(1)?[0])
    }

    pub fn u16(&mut self) -> Result<u16, Cause> {
        Ok(u16::from_le_bytes(self.bytes(2)?.try_into()?))
    }

    pub fn u32(&mut self) -> Result<u32, Cause> {
        Ok(u32::from_le_bytes(self.bytes(4)?.try_into()?))
    }

    pub fn u64(&mut self) -> Result<u64, Cause> {
        Ok(u64::from_le_bytes(self.bytes(8)?.try_into()?))
    }
}
