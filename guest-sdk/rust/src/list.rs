//! Turns values into the items and arguments of one call.

use std::panic::Location;

use crate::Mappable;
use crate::sys::{self, Argument, ArgumentKind, MapFlags, MapItem, Record, address_of};

/// CUDA kernels expect arrays to have this alignment.
const ALIGNMENT: u32 = 256;
/// The name of a deeply nested field is cut off after this many steps.
const MAX_NAME_STEPS: usize = 32;

/// A variable's name, and the line that mapped it.
#[derive(Clone, Copy)]
pub struct Origin {
    pub name: &'static str,
    pub place: &'static Location<'static>,
}

impl Origin {
    #[track_caller]
    #[inline]
    pub fn here(name: &'static str) -> Self {
        Self { name, place: Location::caller() }
    }

    #[inline]
    pub fn item(self, flags: MapFlags, begin: u64, length: u64) -> MapItem {
        MapItem {
            flags,
            begin,
            length,
            base: begin,
            name: address_of(self.name),
            name_length: self.name.len() as u32,
            file: address_of(self.place.file()),
            file_length: self.place.file().len() as u32,
            line: self.place.line(),
            alignment: ALIGNMENT,
            ..MapItem::new()
        }
    }
}

/// A field's full name, such as `mesh.heights`. It is cached, because a loop maps the same fields
/// each time.
#[derive(Default)]
struct FieldName {
    steps: Vec<&'static str>,
    text: String,
}

impl FieldName {
    #[inline]
    fn join(&mut self, steps: impl Iterator<Item = &'static str> + Clone) -> &str {
        let place = |step: &'static str| (step.as_ptr(), step.len());
        if !self.steps.iter().copied().map(place).eq(steps.clone().map(place)) {
            self.steps.clear();
            self.steps.extend(steps.clone());
            self.text.clear();
            self.text.extend(steps);
        }
        &self.text
    }
}

/// The items and arguments of the call that is being prepared. They point into values that the
/// caller keeps borrowed.
#[derive(Default)]
pub struct List {
    pub(crate) items: Vec<MapItem>,
    pub(crate) arguments: Vec<Argument>,
    /// The names of fields, which items point to.
    names: Vec<FieldName>,
    /// How many of `names` this call uses. The rest are cached from earlier calls.
    name_count: usize,
    /// The path to the field that is being visited, such as `.`, `rows`, `[]`.
    path: Vec<&'static str>,
    is_update: bool,
}

impl List {
    #[inline]
    pub(crate) fn reset(&mut self, is_update: bool) {
        self.items.clear();
        self.arguments.clear();
        self.name_count = 0;
        self.is_update = is_update;
    }

    /// Adds a value and everything that it points to. With `FROM`, it must be borrowed exclusively.
    #[inline]
    pub(crate) fn add<T: Mappable + ?Sized>(&mut self, origin: Origin, flags: MapFlags, value: &T) {
        Visitor { list: self, origin, flags }.allocation(0, value);
    }

    #[inline]
    pub(crate) fn pass(&mut self, kind: ArgumentKind, value: u64, length: u64) {
        self.arguments.push(Argument { kind: kind as u32, value, length, ..Argument::new() });
    }

    #[inline]
    pub(crate) fn items(&self) -> (sys::In<MapItem>, u32) {
        (self.items.as_ptr().into(), self.items.len() as u32)
    }
}

/// Collects the parts of a value with pointers, for [`Mappable::visit`].
///
/// Only plain parts are ever copied back, so a kernel cannot forge the guest's pointers or lengths.
pub struct Visitor<'a> {
    list: &'a mut List,
    origin: Origin,
    flags: MapFlags,
}

impl Visitor<'_> {
    /// Visits a field of a struct.
    pub fn field<T: Mappable>(&mut self, name: &'static str, field: &T) {
        self.below(&[".", name], |visitor| {
            if !T::IS_PLAIN {
                field.visit(visitor);
            } else if visitor.flags.contains(MapFlags::FROM) {
                visitor.push(visitor.flags, 0, field);
            }
        });
    }

    pub(crate) fn elements<T: Mappable>(&mut self, elements: &[T]) {
        self.below(&["[]"], |visitor| elements.iter().for_each(|element| element.visit(visitor)));
    }

    pub(crate) fn pointee<T: Mappable>(&mut self, slot: &u64, elements: &[T]) {
        self.allocation(address_of(slot), elements);
    }

    #[inline]
    fn allocation<T: Mappable + ?Sized>(&mut self, slot: u64, value: &T) {
        if T::IS_PLAIN {
            return self.push(self.flags, slot, value);
        }
        let mut flags = self.flags - MapFlags::FROM;
        // A new mapping needs its lengths on the device, whatever the clause copies.
        if !self.list.is_update && !flags.contains(MapFlags::TO) {
            flags = (flags - MapFlags::ALWAYS) | MapFlags::TO;
        }
        self.push(flags, slot, value);
        value.visit(self);
    }

    #[inline]
    fn below(&mut self, steps: &[&'static str], visit: impl FnOnce(&mut Self)) {
        let length = self.list.path.len();
        if length < MAX_NAME_STEPS {
            self.list.path.extend(steps.iter().copied());
        }
        visit(self);
        self.list.path.truncate(length);
    }

    #[inline]
    fn push<T: ?Sized>(&mut self, flags: MapFlags, slot: u64, value: &T) {
        // An empty value's address means nothing, but could lie in another's mapping.
        if size_of_val(value) == 0 {
            return;
        }
        let mut item = self.origin.item(flags, address_of(value), size_of_val(value) as u64);
        item.slot = slot;
        if !self.list.path.is_empty() {
            let List { names, name_count, path, .. } = self.list;
            *name_count += 1;
            names.resize_with(names.len().max(*name_count), FieldName::default);
            let name = names[*name_count - 1]
                .join([self.origin.name].into_iter().chain(path.iter().copied()));
            (item.name, item.name_length) = (address_of(name), name.len() as u32);
        }
        self.list.items.push(item);
    }
}
