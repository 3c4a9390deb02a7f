//! What an image exports.

use crate::error::Cause;

/// The most bytes that a kernel's packed arguments may take. This is CUDA's own limit.
pub const MAX_ARGUMENT_BYTES: u32 = 32_764;

/// The most memory that an image's variables may take.
pub const MAX_STATIC_BYTES: u64 = 1 << 30;
/// The most kernels and globals in one image.
pub const MAX_SYMBOLS: usize = 1 << 20;

/// Where one parameter lies in a kernel's packed arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its offset in bytes.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
}

/// A kernel's parameters. They are in order, do not overlap, and fit in [`MAX_ARGUMENT_BYTES`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature(Box<[Parameter]>);

impl Signature {
    pub(crate) fn new(kernel: &str, parameters: Vec<Parameter>) -> Result<Self, Cause> {
        let mut end = 0;
        for (index, parameter) in parameters.iter().enumerate() {
            if parameter.size == 0 || parameter.offset < end {
                let problem = "is empty or overlaps the one before";
                return Err(format!("parameter {index} of kernel `{kernel}` {problem}").into());
            }
            end = parameter.offset.saturating_add(parameter.size);
        }
        if end > MAX_ARGUMENT_BYTES {
            let problem = format!("take more than {MAX_ARGUMENT_BYTES} bytes");
            return Err(format!("the parameters of kernel `{kernel}` {problem}").into());
        }
        Ok(Self(parameters.into()))
    }

    /// The parameters, in order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.0
    }

    /// The bytes that the packed arguments take.
    pub fn packed_size(&self) -> u32 {
        self.0.last().map_or(0, |last| last.offset + last.size)
    }
}

/// A function that can be launched.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    /// Its parameters. `None` for a CPU function that was not written with `offhost_kernel.h`.
    pub signature: Option<Signature>,
    /// The block shape that it requires, if it was compiled for only one.
    pub required_block: Option<[u32; 3]>,
    /// The registers and shared memory that it uses.
    pub resources: Resources,
    /// How an AMD kernel is launched.
    pub dispatch: Option<Box<AmdDispatch>>,
}

/// The GPU resources that a kernel uses. Only machine code records them, so PTX has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Resources {
    /// Registers for each thread.
    pub registers: Option<u32>,
    /// Registers for each wavefront, on AMD.
    pub scalar_registers: Option<u32>,
    /// Static shared memory, including what the hardware reserves.
    pub shared_bytes: Option<u64>,
}

/// What the HSA back end needs to launch a kernel, beyond its explicit arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AmdDispatch {
    /// The size of the argument segment.
    pub segment_bytes: u32,
    /// The alignment of the argument segment, a power of two.
    pub segment_alignment: u32,
    /// The hidden arguments that the runtime must write, each with its place in the segment. The
    /// rest of the segment stays zero.
    pub hidden: Vec<(Hidden, Parameter)>,
    /// The most threads in a block.
    pub max_block_threads: u32,
    /// Whether the runtime must choose the size of the stack.
    pub uses_dynamic_stack: bool,
}

/// An argument that the runtime supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hidden {
    /// The number of blocks along this axis, in 4 bytes.
    BlockCount(usize),
    /// The number of threads in a block along this axis, in 2 bytes.
    GroupSize(usize),
    /// How many axes the grid has, in 2 bytes.
    GridDimensions,
    /// The size of the dynamic shared memory, in 4 bytes.
    DynamicSharedBytes,
    /// The high half of the private aperture's address, in 4 bytes.
    PrivateBase,
    /// The high half of the shared aperture's address, in 4 bytes.
    SharedBase,
    /// The address of the queue, in 8 bytes.
    Queue,
}

/// A variable in device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Global {
    /// Its size in bytes.
    pub size: u64,
}

/// What an image exports.
#[derive(Debug, Default)]
pub struct Symbols {
    /// Kernels by name.
    pub kernels: foldhash::HashMap<Box<str>, Kernel>,
    /// Globals by name.
    pub globals: foldhash::HashMap<Box<str>, Global>,
    /// The memory that the image's variables take once it is loaded. For PTX this is a lower bound,
    /// because the driver's compiler decides.
    pub static_bytes: u64,
}

impl Symbols {
    pub(crate) fn add_kernel(&mut self, name: &str, kernel: Kernel) -> Result<(), Cause> {
        self.check_room()?;
        match self.kernels.insert(name.into(), kernel) {
            Some(_) => Err(format!("kernel `{name}` is defined twice").into()),
            None => Ok(()),
        }
    }

    pub(crate) fn add_global(&mut self, name: &str, size: u64) -> Result<(), Cause> {
        self.check_room()?;
        self.globals.entry(name.into()).or_insert(Global { size });
        Ok(())
    }

    pub(crate) fn add_static_bytes(&mut self, bytes: u64) {
        self.static_bytes = self.static_bytes.saturating_add(bytes);
    }

    fn check_room(&self) -> Result<(), Cause> {
        if self.kernels.len() + self.globals.len() == MAX_SYMBOLS {
            return Err(format!("it has more than {MAX_SYMBOLS} symbols").into());
        }
        Ok(())
    }
}
