//! Mends `use_device_addr` of a section behind a member that is a pointer.
//!
//! The runtime gives the pointer's device value, and clang keeps that in a slot. It should then
//! bind the member's name to the slot, but binds it to the slot's contents.

use std::collections::{HashMap, HashSet};

use super::host::stored_pointer;

/// What one function has done so far.
#[derive(Default)]
pub struct MemberSections<'a> {
    /// The place that each value was loaded from. References are left out.
    sources: HashMap<&'a str, &'a str>,
    /// The latest value in each place.
    contents: HashMap<&'a str, &'a str>,
    members: HashSet<&'a str>,
    /// The places through which the runtime is given a base, and gives one back.
    bases: HashSet<&'a str>,
}

impl<'a> MemberSections<'a> {
    /// Takes each line in turn, and gives another for the one that is wrong.
    pub fn mended(&mut self, line: &'a str) -> Option<String> {
        if let Some((value, place)) = stored_pointer(line) {
            let place = place.strip_prefix("ptr ")?;
            self.contents.insert(place, value);
            let slot = self.slot_of_member(value).filter(|_| place.starts_with("%tmp"))?;
            return Some(line.replacen(value, slot, 1));
        }
        let (name, instruction) = line.trim_start().split_once(" = ")?;
        if let Some(rest) = instruction.strip_prefix("load ptr, ptr ") {
            if !rest.contains("!nonnull") {
                self.sources.insert(name, rest.split(',').next()?);
            }
        } else if instruction.starts_with("getelementptr inbounds nuw %") {
            self.members.insert(name);
        } else if instruction.starts_with("getelementptr")
            && instruction.contains("%.offload_baseptrs")
        {
            self.bases.insert(name);
        }
        None
    }

    /// Follows a value back through the slot and the runtime to a member.
    fn slot_of_member(&self, value: &str) -> Option<&'a str> {
        let origin_of = |place: &str| self.sources.get(self.contents.get(place)?).copied();
        let slot = *self.sources.get(value)?;
        let base = origin_of(slot).filter(|base| self.bases.contains(base))?;
        self.members.contains(origin_of(base)?).then_some(slot)
    }
}
