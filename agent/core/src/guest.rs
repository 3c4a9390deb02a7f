//! The guest's side of a call. Every access to its memory passes one bounds check here.

use std::fmt;

use crate::{Error, Result, SharedBytes};

/// A half-open range of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    /// The first address.
    pub begin: u64,
    /// The address after the last.
    pub end: u64,
}

impl Range {
    /// The `length` bytes at `begin`, unless they run past the last address.
    #[inline]
    pub fn new(begin: u64, length: u64) -> Result<Self> {
        match begin.checked_add(length) {
            Some(end) => Ok(Self { begin, end }),
            None => Err(past_last_address(begin, length)),
        }
    }

    /// The number of bytes.
    #[inline]
    pub fn length(self) -> u64 {
        self.end - self.begin
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.begin == self.end
    }

    /// Whether `inner` lies within this range. An empty range at the very end does not.
    #[inline]
    pub(crate) fn contains(self, inner: Self) -> bool {
        self.begin <= inner.begin && inner.begin < self.end && inner.end <= self.end
    }

    /// The bytes that both ranges cover; empty if there are none.
    #[inline]
    pub fn intersection(self, other: Self) -> Self {
        let begin = self.begin.max(other.begin);
        Self { begin, end: self.end.min(other.end).max(begin) }
    }

    /// This range in parts of `size`, of which the last may be shorter.
    pub(crate) fn pieces(self, size: u64) -> impl Iterator<Item = Self> {
        let starts = (self.begin..self.end).step_by(size as usize);
        starts.map(move |begin| Self { begin, end: self.end.min(begin + size) })
    }

    /// This range as indices into a slice that starts at address `origin`.
    #[inline]
    pub(crate) fn indices(self, origin: u64) -> std::ops::Range<usize> {
        (self.begin - origin) as usize..(self.end - origin) as usize
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{:#x}, {:#x})", self.begin, self.end)
    }
}

/// The guest's linear memory, borrowed for one call, since it may move when it grows.
#[derive(Clone, Copy)]
pub struct GuestMemory<'a> {
    /// The whole memory, including the null guard.
    pub bytes: SharedBytes<'a>,
    /// The length of the null guard: the bytes at the start that only a null pointer would reach.
    pub guard_bytes: u64,
}

impl<'a> GuestMemory<'a> {
    /// Wraps a memory that has no null guard.
    pub fn unguarded(bytes: &'a mut [u8]) -> Self {
        Self { bytes: bytes.into(), guard_bytes: 0 }
    }

    /// Checks that the `length` bytes at `begin` exist. An empty range may lie anywhere.
    #[inline]
    pub(crate) fn locate(&self, begin: u64, length: u64, what: &str) -> Result<Range> {
        let size = self.bytes.len() as u64;
        if length != 0 && (begin > size || length > size - begin) {
            return Err(outside_memory(what, begin, length, size));
        }
        Ok(Range { begin, end: begin + length })
    }

    /// Whether a range has bytes that may not be touched.
    #[inline]
    pub(crate) fn is_guarded(&self, range: Range) -> bool {
        range.begin < self.guard_bytes && !range.is_empty()
    }

    /// Checks that the `length` bytes at `begin` exist, and may be touched.
    #[inline]
    pub fn range(&self, begin: u64, length: u64, what: &str) -> Result<Range> {
        let range = self.locate(begin, length, what)?;
        if self.is_guarded(range) { Err(behind_null(what, begin, length)) } else { Ok(range) }
    }

    /// The `length` bytes at `begin`; `what` names them in an error.
    #[inline]
    pub fn bytes_at(&self, begin: u64, length: u64, what: &str) -> Result<SharedBytes<'a>> {
        let range = self.range(begin, length, what)?;
        Ok(self.bytes.get(range.indices(0)).unwrap_or_default())
    }

    /// Writes bytes at `begin`.
    #[inline]
    pub fn write(&self, begin: u64, bytes: &[u8], what: &str) -> Result<()> {
        self.bytes_at(begin, bytes.len() as u64, what).map(|place| place.write(bytes))
    }
}

// These take their numbers by value. A message in line would have every call store them first.

#[cold]
#[inline(never)]
fn past_last_address(begin: u64, length: u64) -> Error {
    error!(OutOfBounds, "{length} bytes at {begin:#x} pass the last address")
}

#[cold]
#[inline(never)]
fn outside_memory(what: &str, begin: u64, length: u64, size: u64) -> Error {
    error!(
        OutOfBounds,
        "{what} ({length} bytes at {begin:#x}) lies outside guest memory, which ends at {size:#x}"
    )
}

#[cold]
#[inline(never)]
fn behind_null(what: &str, begin: u64, length: u64) -> Error {
    error!(OutOfBounds, "{what} ({length} bytes at {begin:#x}) lies behind a null pointer")
}
