//! What the generated bindings are built on: the traits that check pointer arguments, and a table
//! of kernels.

use std::rc::Rc;

use crate::{
    Argument, Buffer, Clause, Data, Grid, Kernel, Mappable, Mapped, Program, Queue, Result,
};

/// An argument for a kernel's `void *`: a [`Clause`], `&`[`Mapped`] or `&`[`Buffer`] of any type.
#[diagnostic::on_unimplemented(
    message = "the kernel takes a pointer here, but this is `{Self}`",
    label = "not on the device",
    note = "pass a clause such as `to(\"x\", &x)`, or a reference to a `Mapped` or a `Buffer`"
)]
pub trait Pointer: Argument {}

#[diagnostic::do_not_recommend]
impl<D: Data> Pointer for Clause<D> {}
#[diagnostic::do_not_recommend]
impl<D: Data> Pointer for &Mapped<D> {}
#[diagnostic::do_not_recommend]
impl<T: Mappable> Pointer for &Buffer<T> {}

/// An argument for a kernel's `T *`: a [`Clause`], `&`[`Mapped`] or `&`[`Buffer`] that [`Holds`]
/// `T`.
///
/// `const` is not checked, because a kernel writes only to the device's copy.
#[diagnostic::on_unimplemented(
    message = "the kernel takes a pointer to `{T}` here, but this is `{Self}`",
    label = "not `{T}` on the device",
    note = "pass `{T}`s in a clause such as `to(\"x\", &x)`, or a reference to a `Mapped` or a `Buffer` of them"
)]
pub trait PointerTo<T>: Argument {}

#[diagnostic::do_not_recommend]
impl<T, D: Data<Target: Holds<T>>> PointerTo<T> for Clause<D> {}
#[diagnostic::do_not_recommend]
impl<T, D: Data<Target: Holds<T>>> PointerTo<T> for &Mapped<D> {}
#[diagnostic::do_not_recommend]
impl<T, E: Mappable + Holds<T>> PointerTo<T> for &Buffer<E> {}

/// Data that consists of `T`s: one `T`, or a slice or an array of them in one or two dimensions.
pub trait Holds<T> {}

impl<T> Holds<T> for T {}
impl<T> Holds<T> for [T] {}
impl<T, const N: usize> Holds<T> for [T; N] {}
impl<T, const N: usize> Holds<T> for [[T; N]] {}
impl<T, const N: usize, const M: usize> Holds<T> for [[T; N]; M] {}

/// The kernels of a program, by their index in the generated bindings.
#[doc(hidden)]
#[derive(Clone)]
pub struct KernelTable {
    program: Program,
    /// An `#ifdef` may leave a kernel out of this device's image. Only launching it is an error.
    kernels: Rc<[Result<Kernel>]>,
}

impl KernelTable {
    pub fn new(program: Program, names: &[&str]) -> Self {
        Self { kernels: names.iter().map(|name| program.kernel(name)).collect(), program }
    }

    pub fn on(&self, queue: &Queue) -> Self {
        let kernels = self.kernels.iter().map(|kernel| kernel.clone().map(|it| it.on(queue)));
        Self { program: self.program.clone(), kernels: kernels.collect() }
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    #[inline]
    pub fn launch<'a>(
        &self,
        index: usize,
        grid: Grid,
        arguments: &'a mut [&'a mut dyn Argument],
    ) -> Result<()> {
        self.kernels[index].as_ref().map_err(Clone::clone)?.launch(grid, arguments)
    }
}
