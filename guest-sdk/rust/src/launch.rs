//! Kernels and their arguments.

use std::rc::Rc;

use crate::list::List;
use crate::sys::{
    ArgumentKind, Handle, Launch, LaunchFlags, MapFlags, ParameterInfo, Record, SymbolInfo,
    SymbolKind, address_of, call,
};
use crate::{Buffer, Clause, Clauses, Data, Error, Mappable, Mapped, Program, Queue, Result};

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// The number of blocks in each dimension.
    pub blocks: [u32; 3],
    /// The number of threads of a block in each dimension.
    pub threads: [u32; 3],
    /// The bytes of dynamic block-shared memory.
    pub shared_bytes: u32,
}

impl Grid {
    /// One block of one thread.
    pub const SINGLE: Self = Self::line(1, 1);

    /// The block size that [`Self::covering`] uses.
    pub const DEFAULT_THREADS: u32 = 256;

    /// A grid of up to three dimensions.
    pub const fn new(blocks: [u32; 3], threads: [u32; 3]) -> Self {
        Self { blocks, threads, shared_bytes: 0 }
    }

    /// A grid of one dimension.
    pub const fn line(blocks: u32, threads: u32) -> Self {
        Self::new([blocks, 1, 1], [threads, 1, 1])
    }

    /// A grid of one dimension with a thread for each of `elements`, and at least one block.
    pub fn covering(elements: usize) -> Self {
        let blocks = elements.div_ceil(Self::DEFAULT_THREADS as usize).clamp(1, i32::MAX as usize);
        Self::line(blocks as u32, Self::DEFAULT_THREADS)
    }

    /// Sets the bytes of dynamic block-shared memory.
    pub const fn with_shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }
}

/// A function of a program, and the queue that it is launched on.
#[derive(Clone)]
pub struct Kernel {
    _program: Program,
    queue: Queue,
    handle: Handle,
    /// A zero value for each parameter. It is set by `with_trailing_zeros`.
    zeros: Option<Rc<[Vec<u8>]>>,
}

impl Program {
    /// Finds a kernel.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let handle = self.find(SymbolKind::Kernel, name)?;
        Ok(Kernel { _program: self.clone(), queue: self.queue().clone(), handle, zeros: None })
    }
}

impl Kernel {
    /// Returns the same kernel, to be launched on another queue.
    pub fn on(&self, queue: &Queue) -> Self {
        Self { queue: queue.clone(), ..self.clone() }
    }

    /// Returns each parameter's offset and length in the kernel's packed arguments. Offsets differ
    /// between devices.
    ///
    /// It fails for a CPU function that was not written with the kernel header.
    pub fn parameters(&self) -> Result<Vec<ParameterInfo>> {
        let connection = self.queue.connection();
        let count =
            call!(connection, symbol_info(self.handle) => SymbolInfo::new())?.parameter_count;
        if count == u32::MAX {
            return Err(Error::invalid("the image does not list the kernel's parameters".into()));
        }
        let parameter =
            |index| call!(connection, kernel_parameter(self.handle, index) => ParameterInfo::new());
        (0..count).map(parameter).collect()
    }

    /// Returns the same kernel, but a launch may leave out the last arguments. Those parameters get
    /// zero or a null pointer.
    ///
    /// Triton appends pointers to scratch memory to every kernel, and most kernels need none.
    pub fn with_trailing_zeros(&self) -> Result<Self> {
        let zeros = self.parameters()?.into_iter().map(|it| vec![0; it.length as usize]).collect();
        Ok(Self { zeros: Some(zeros), ..self.clone() })
    }

    /// Posts a launch. It waits only if a clause among the arguments copies back.
    ///
    /// The number and sizes of the arguments are checked against the kernel's parameters, but not
    /// their types. [`include_bindings!`](crate::include_bindings) checks those at compile time.
    #[inline]
    pub fn launch(&self, grid: Grid, arguments: impl Arguments) -> Result<()> {
        self.post(LaunchFlags::empty(), grid, arguments)
    }

    /// Launches the kernel, and waits for its queue.
    #[inline]
    pub fn run(&self, grid: Grid, arguments: impl Arguments) -> Result<()> {
        self.post(LaunchFlags::WAIT, grid, arguments)
    }

    #[inline]
    fn post(&self, flags: LaunchFlags, grid: Grid, mut arguments: impl Arguments) -> Result<()> {
        let connection = self.queue.connection();
        let mut list = connection.list.borrow_mut();
        list.reset(false);
        arguments.pass_all(&mut list, &self.queue)?;
        for zero in self.zeros.as_deref().unwrap_or_default().iter().skip(list.arguments.len()) {
            list.pass(ArgumentKind::Value, address_of(zero.as_ptr()), zero.len() as u64);
        }
        let launch = Launch {
            flags,
            kernel: self.handle,
            arguments: address_of(list.arguments.as_ptr()),
            argument_count: list.arguments.len() as u32,
            items: address_of(list.items.as_ptr()),
            item_count: list.items.len() as u32,
            grid: grid.blocks,
            block: grid.threads,
            shared_bytes: grid.shared_bytes,
            ..Launch::new()
        };
        call!(connection, kernel_launch(self.queue.handle(), (&raw const launch).into()))
    }
}

/// An argument for a kernel.
///
/// | Argument | Parameter |
/// |---|---|
/// | a number, or a [`Mappable`] array or struct without pointers | the same by value |
/// | a [`Clause`] | a pointer to its data, which is mapped for this launch |
/// | `&`[`Mapped`] or `&`[`Buffer`] | a pointer to the device's copy |
pub trait Argument {
    #[doc(hidden)]
    fn pass(&mut self, list: &mut List, queue: &Queue) -> Result<()>;
}

impl<T: Mappable> Argument for T {
    #[inline]
    fn pass(&mut self, list: &mut List, _: &Queue) -> Result<()> {
        const { assert!(T::IS_PLAIN, "a value with pointers must be mapped, as with `to`") };
        list.pass(ArgumentKind::Value, address_of(self), size_of::<T>() as u64);
        Ok(())
    }
}

impl<D: Data> Argument for Clause<D> {
    #[inline]
    fn pass(&mut self, list: &mut List, _: &Queue) -> Result<()> {
        pass_first_item(list, |list| self.list(list));
        Ok(())
    }
}

impl<D: Data> Argument for &Mapped<D> {
    #[inline]
    fn pass(&mut self, list: &mut List, queue: &Queue) -> Result<()> {
        queue.check_shares_device(self.queue(), self.origin().name)?;
        let data = self.target();
        // An item of length 0 only looks up the mapping, and does not follow the data's pointers.
        let item = self.origin().item(MapFlags::PRESENT, address_of(data), 0);
        pass_first_item(list, |list| list.items.extend((size_of_val(data) > 0).then_some(item)));
        Ok(())
    }
}

impl<T: Mappable> Argument for &Buffer<T> {
    #[inline]
    fn pass(&mut self, list: &mut List, queue: &Queue) -> Result<()> {
        queue.check_shares_device(self.queue(), "a buffer")?;
        list.pass(ArgumentKind::Address, self.address(), 0);
        Ok(())
    }
}

/// Empty data adds no item, and is passed as a null pointer.
#[inline]
fn pass_first_item(list: &mut List, add: impl FnOnce(&mut List)) {
    let first = list.items.len();
    add(list);
    match list.items.len() > first {
        true => list.pass(ArgumentKind::Item, first as u64, 0),
        false => list.pass(ArgumentKind::Address, 0, 0),
    }
}

/// A tuple of up to 16 [`Argument`]s, or a slice of any number.
pub trait Arguments {
    #[doc(hidden)]
    fn pass_all(&mut self, list: &mut List, queue: &Queue) -> Result<()>;
}

impl Arguments for &mut [&mut dyn Argument] {
    fn pass_all(&mut self, list: &mut List, queue: &Queue) -> Result<()> {
        self.iter_mut().try_for_each(|argument| argument.pass(list, queue))
    }
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($part:ident)*) => {
        #[allow(non_snake_case, unused_variables)]
        impl<$($part: Argument),*> Arguments for ($($part,)*) {
            #[inline]
            fn pass_all(&mut self, list: &mut List, queue: &Queue) -> Result<()> {
                let ($($part,)*) = self;
                $($part.pass(list, queue)?;)*
                Ok(())
            }
        }

        #[allow(non_snake_case, unused_variables)]
        impl<$($part: Clauses),*> Clauses for ($($part,)*) {
            #[inline]
            fn add_to(&mut self, list: &mut List) {
                let ($($part,)*) = self;
                $($part.add_to(list);)*
            }
        }
    };
}

tuples!(A B C D E F G H I J K L M N O P);
