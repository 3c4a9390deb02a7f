//! Handles that cannot be confused with those of another kind, device or time.
//!
//! From the top, a handle is 4 bits of kind, 14 of owner, 28 of generation and 18 of slot.

use offhost_abi::{Handle, limits};

use crate::{Error, Result};

const SLOT_BITS: u32 = 18;
const GENERATION_BITS: u32 = 28;
const OWNER_BITS: u32 = 14;
const GENERATION_MASK: u64 = ((1 << GENERATION_BITS) - 1) << SLOT_BITS;

const _: () = assert!(limits::SYMBOLS <= 1 << SLOT_BITS && limits::EVENTS <= 1 << SLOT_BITS);

#[derive(Clone, Copy)]
pub enum Kind {
    Program = 1,
    Symbol,
    Queue,
    Event,
}

impl Kind {
    fn name_and_limit(self) -> (&'static str, usize) {
        match self {
            Self::Program => ("program", limits::PROGRAMS),
            Self::Symbol => ("symbol", limits::SYMBOLS),
            Self::Queue => ("queue", limits::QUEUES),
            Self::Event => ("event", limits::EVENTS),
        }
    }
}

/// The object's index, which is also its number on the device.
pub fn slot(handle: Handle) -> u32 {
    handle as u32 & ((1 << SLOT_BITS) - 1)
}

/// The objects of one kind that one context owns.
pub struct Handles<T> {
    kind: Kind,
    tag: u64,
    slots: Vec<Option<(Handle, T)>>,
    /// The next handle of each empty slot.
    vacant: Vec<Handle>,
}

impl<T> Handles<T> {
    pub fn new(kind: Kind, owner: u64) -> Self {
        let tag = ((kind as u64) << OWNER_BITS) | (owner % (1 << OWNER_BITS));
        let tag = tag << (GENERATION_BITS + SLOT_BITS);
        Self { kind, tag, slots: Vec::new(), vacant: Vec::new() }
    }

    /// Adds what `make` returns when given the new slot's number. A failure changes nothing.
    pub fn insert(&mut self, make: impl FnOnce(u32) -> Result<T>) -> Result<Handle> {
        let (name, limit) = self.kind.name_and_limit();
        let handle = self.vacant.last().copied().unwrap_or(self.tag | self.slots.len() as u64);
        let full = self.vacant.is_empty() && self.slots.len() == limit;
        require!(!full, LimitExceeded, "a device may have {limit} {name}s at once");

        let filled = Some((handle, make(slot(handle))?));
        match self.vacant.pop() {
            Some(_) => self.slots[slot(handle) as usize] = filled,
            None => self.slots.push(filled),
        }
        Ok(handle)
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> Result<&T> {
        match self.slots.get(slot(handle) as usize) {
            Some(Some((live, value))) if *live == handle => Ok(value),
            _ => Err(stale(self.kind, handle)),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, handle: Handle) -> Result<&mut T> {
        match self.slots.get_mut(slot(handle) as usize) {
            Some(Some((live, value))) if *live == handle => Ok(value),
            _ => Err(stale(self.kind, handle)),
        }
    }

    pub fn remove(&mut self, handle: Handle) -> Result<T> {
        let slot = self.slots.get_mut(slot(handle) as usize);
        let removed = slot.and_then(|slot| slot.take_if(|(live, _)| *live == handle));
        let (_, value) = removed.ok_or_else(|| stale(self.kind, handle))?;
        let generation = (handle + (1 << SLOT_BITS)) & GENERATION_MASK;
        self.vacant.push(handle & !GENERATION_MASK | generation);
        Ok(value)
    }
}

fn stale(kind: Kind, handle: Handle) -> Error {
    let (name, _) = kind.name_and_limit();
    error!(InvalidHandle, "handle {handle:#x} names no live {name} of this device")
}

#[cfg(test)]
mod tests {
    use offhost_abi::Status;

    use super::*;

    #[test]
    fn a_reused_slot_does_not_revive_a_handle() {
        let mut handles = Handles::new(Kind::Queue, 1);
        let old = handles.insert(|_| Ok("old")).unwrap();
        handles.remove(old).unwrap();
        let new = handles.insert(|_| Ok("new")).unwrap();
        assert_eq!(slot(old), slot(new));
        assert_eq!(handles.get(old).unwrap_err().status(), Status::InvalidHandle);
        assert_eq!(handles.remove(old).unwrap_err().status(), Status::InvalidHandle);
        assert_eq!(*handles.get(new).unwrap(), "new");
    }

    #[test]
    fn handles_of_other_kinds_and_owners_are_refused() {
        let mut queues = Handles::new(Kind::Queue, 1);
        queues.insert(Ok).unwrap();
        for (kind, owner) in [(Kind::Event, 1), (Kind::Queue, 2)] {
            let mut others = Handles::new(kind, owner);
            assert!(queues.get(others.insert(Ok).unwrap()).is_err());
        }
    }
}
