//! A pointer that the device can follow.

#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::{Mappable, Visitor};

/// An owned slice for a field of a [`Mappable`] struct. A kernel declares it as `OH_ARRAY(T)`.
///
/// Mapping the struct maps the elements too, and attaches the pointer. The pointer and the length
/// are never copied back.
#[repr(C)]
pub struct Array<T> {
    /// The address of a leaked box, in the 8 bytes that a device's pointer takes.
    slot: u64,
    length: u64,
    owned: PhantomData<Box<[T]>>,
}

impl<T> Array<T> {
    fn elements(&self) -> *mut [T] {
        let first = std::ptr::with_exposed_provenance_mut(self.slot as usize);
        std::ptr::slice_from_raw_parts_mut(first, self.length as usize)
    }

    /// Converts the array into a vector.
    pub fn into_vec(self) -> Vec<T> {
        // SAFETY: this is the box that `from` leaked, and `self` is not dropped.
        unsafe { Box::from_raw(std::mem::ManuallyDrop::new(self).elements()) }.into()
    }
}

impl<T> From<Vec<T>> for Array<T> {
    fn from(elements: Vec<T>) -> Self {
        let elements = Box::into_raw(elements.into_boxed_slice());
        let slot = elements.cast::<T>().expose_provenance() as u64;
        Self { slot, length: elements.len() as u64, owned: PhantomData }
    }
}

impl<T> Drop for Array<T> {
    fn drop(&mut self) {
        // SAFETY: this is the box that `from` leaked.
        drop(unsafe { Box::from_raw(self.elements()) });
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the array owns its elements.
        unsafe { &*self.elements() }
    }
}

impl<T> DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the array owns its elements.
        unsafe { &mut *self.elements() }
    }
}

// SAFETY: it is not plain, and visits only what it owns.
unsafe impl<T: Mappable> Mappable for Array<T> {
    const IS_PLAIN: bool = false;

    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.pointee(&self.slot, self);
    }
}

impl<T> FromIterator<T> for Array<T> {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Vec::from_iter(elements).into()
    }
}

impl<T> Default for Array<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T: Clone> Clone for Array<T> {
    fn clone(&self) -> Self {
        self.to_vec().into()
    }
}

impl<T: PartialEq> PartialEq for Array<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: fmt::Debug> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
