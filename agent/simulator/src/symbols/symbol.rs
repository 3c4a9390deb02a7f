//! What a name can stand for.

use foldhash::HashSet;

use crate::machine::{Register, Routine, Slot};

#[derive(Clone, Copy)]
pub enum Symbol {
    /// A register, and its width in bits.
    Register(Register, u32),
    /// A global or constant variable, and its address.
    Global(u64),
    /// A shared array, and its index.
    Shared(usize),
    /// A local variable, or a parameter of a call.
    InFrame(Slot),
    KernelParameter(Slot),
    /// A label, and the index of the instruction that follows it.
    Label(u32),
    Function(usize),
    Routine(Routine),
}

pub struct Function {
    pub name: String,
    pub is_kernel: bool,
    pub first_instruction: u32,
    pub register_count: u32,
    pub frame_bytes: u32,
    pub frame_alignment: u32,
    pub has_local_variables: bool,
    /// The parameters' slots. They are in the function's frame or, for a kernel, in the launch's
    /// arguments.
    pub parameters: Vec<Slot>,
    pub results: Vec<Slot>,
    pub most_threads: u32,
    pub shared_arrays: HashSet<usize>,
    /// The functions that this one calls, or takes the address of.
    pub named_functions: HashSet<usize>,
}
