//! Fixes `use_device_addr` of a section that a pointer member points to.
//!
//! The runtime returns the pointer's device value, and clang stores that in a slot. It should then
//! bind the member's name to the slot, but binds it to the slot's contents.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::text::{stored_pointer, unexpected};

const BASES: &str = "%.offload_baseptrs";

/// Checks that clang still names the array of bases as [`MemberSections`] expects.
pub fn check_names(code: &str) -> Result<()> {
    let mut lines = code.lines();
    let call =
        lines.find(|line| line.starts_with("  call void @__tgt_target_data_begin_mapper(ptr @"));
    match call.filter(|call| !call.contains("i32 0, ptr null") && !code.contains(BASES)) {
        Some(call) => unexpected("the arguments of a data construct", call),
        None => Ok(()),
    }
}

/// The data flow of one function, up to the current line.
#[derive(Default)]
pub struct MemberSections<'a> {
    /// The address that each value was loaded from. Loads of C++ references are left out.
    sources: HashMap<&'a str, &'a str>,
    /// The latest value that was stored at each address.
    contents: HashMap<&'a str, &'a str>,
    members: HashSet<&'a str>,
    /// The elements of `.offload_baseptrs`, through which a base goes to the runtime and comes
    /// back.
    bases: HashSet<&'a str>,
}

impl<'a> MemberSections<'a> {
    /// Call it with each line of a function in turn. Returns a replacement for the faulty store.
    pub fn edited(&mut self, line: &'a str) -> Option<String> {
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
        } else if instruction.starts_with("getelementptr") && instruction.contains(BASES) {
            self.bases.insert(name);
        }
        None
    }

    /// Returns the slot that a value was loaded from, if the value traces back through the runtime
    /// to a member.
    fn slot_of_member(&self, value: &str) -> Option<&'a str> {
        let origin_of = |place: &str| self.sources.get(self.contents.get(place)?).copied();
        let slot = *self.sources.get(value)?;
        let base = origin_of(slot).filter(|base| self.bases.contains(base))?;
        self.members.contains(origin_of(base)?).then_some(slot)
    }
}
