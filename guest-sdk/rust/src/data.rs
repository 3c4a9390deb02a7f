//! The types that can be copied to a device, and the references and boxes that can hold them.

#![allow(unsafe_code)]

use crate::Visitor;

/// A type that has the same layout in the guest and in a kernel: a number, an array or slice, an
/// [`Array`](crate::Array), or a struct that derives this.
///
/// `usize` and references are not mappable, because they are 4 bytes in the guest and 8 on a
/// device.
///
/// ```no_run
/// use offhost_guest::{Array, Device, Mappable, to};
///
/// #[derive(Mappable)]
/// #[repr(C)]
/// struct Polygon {
///     area: f64,
///     corners: Array<[f32; 2]>,
/// }
///
/// # fn main() -> offhost_guest::Result<()> {
/// let polygon = Polygon { area: 0.0, corners: vec![[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]].into() };
/// // Maps the struct and its corners, and points the device's copy at the device's corners.
/// let polygon = Device::open(0)?.map(to("polygon", &polygon))?;
/// # Ok(())
/// # }
/// ```
///
/// # Safety
///
/// If `IS_PLAIN`, any bytes must be a valid value. Otherwise `visit` must pass on only the value's
/// own fields. The derive macro ensures both.
pub unsafe trait Mappable {
    /// Whether it holds no pointer.
    const IS_PLAIN: bool;

    /// Passes each field to the visitor. It is not called for a plain type.
    fn visit(&self, _visitor: &mut Visitor<'_>) {}
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        // SAFETY: any bytes are a number.
        unsafe impl Mappable for $number {
            const IS_PLAIN: bool = true;
        }
    )*};
}

numbers!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);

// SAFETY: a slice is nothing but its elements.
unsafe impl<T: Mappable> Mappable for [T] {
    const IS_PLAIN: bool = T::IS_PLAIN;

    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.elements(self);
    }
}

// SAFETY: as for a slice.
unsafe impl<T: Mappable, const N: usize> Mappable for [T; N] {
    const IS_PLAIN: bool = T::IS_PLAIN;

    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.elements(self);
    }
}

mod sealed {
    pub trait Sealed {}
}

/// Borrows or owns a [`Mappable`] whose address stays the same when the holder moves: a reference,
/// `Box` or `Vec`.
pub trait Data: sealed::Sealed {
    /// What is mapped.
    type Target: Mappable + ?Sized;

    /// The guest's copy.
    fn target(&self) -> &Self::Target;

    /// Lets the agent write to the guest's copy, if the holder has exclusive access.
    #[doc(hidden)]
    fn expose(&mut self) {}
}

/// [`Data`] that can be written, and so copied back.
pub trait DataMut: Data {
    /// The guest's copy.
    fn target_mut(&mut self) -> &mut Self::Target;
}

/// [`Data`] that outlives its clause, and so can stay mapped after it.
#[diagnostic::on_unimplemented(note = "pass a reference, or let `map` own the data")]
pub trait Borrowed: Data {}

impl<'a, T: ?Sized> Borrowed for &'a T where &'a T: Data {}
impl<'a, T: ?Sized> Borrowed for &'a mut T where &'a mut T: Data {}

/// Tells the optimiser that the next call may write to `data`. Items get their addresses from
/// shared borrows, which permit reading only, and LLVM drops an exposure whose result is not used.
#[inline]
fn escape<T: ?Sized>(data: &mut T) {
    let mut kept = 0;
    let address = std::ptr::from_mut(data).cast::<u8>().expose_provenance();
    // SAFETY: the place is a live local.
    unsafe { (&raw mut kept).write_volatile(address) };
}

macro_rules! holders {
    ($($kind:ident [$($bounds:tt)*] $holder:ty => $target:ty;)*) => {$(
        impl<$($bounds)*> sealed::Sealed for $holder {}

        impl<$($bounds)*> Data for $holder {
            type Target = $target;

            #[inline]
            fn target(&self) -> &$target {
                self
            }

            holders!(@expose $kind);
        }

        holders!(@writable $kind [$($bounds)*] $holder);
    )*};
    (@expose shared) => {};
    (@expose exclusive) => {
        #[inline]
        fn expose(&mut self) {
            escape(self.target_mut());
        }
    };
    (@writable shared $($rest:tt)*) => {};
    (@writable exclusive [$($bounds:tt)*] $holder:ty) => {
        impl<$($bounds)*> DataMut for $holder {
            #[inline]
            fn target_mut(&mut self) -> &mut Self::Target {
                self
            }
        }
    };
}

holders! {
    shared [T: Mappable + ?Sized] &T => T;
    shared [T: Mappable] &Vec<T> => [T];
    exclusive [T: Mappable + ?Sized] &mut T => T;
    exclusive [T: Mappable] &mut Vec<T> => [T];
    exclusive [T: Mappable + ?Sized] Box<T> => T;
    exclusive [T: Mappable] Vec<T> => [T];
}
