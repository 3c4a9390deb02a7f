//! The decoded operands of instructions.

/// The index of a register's row in the frame of the running function.
#[derive(Clone, Copy)]
pub struct Register(pub u32);

#[derive(Clone, Copy)]
pub enum Source {
    Register(Register),
    /// The index of a row among the program's constants.
    Constant(u32),
}

#[derive(Clone, Copy)]
pub struct Condition {
    pub predicate: Source,
    pub is_negated: bool,
}

/// An address operand: a register or a constant, plus an offset.
#[derive(Clone, Copy)]
pub struct Address {
    pub base: Source,
    /// The valid bits of the base. A shared address may be in a 32-bit register.
    pub mask: u64,
    pub offset: u64,
}

impl Address {
    /// Returns the address for a lane whose base has this value.
    #[inline(always)]
    pub fn of(self, base: u64) -> u64 {
        base.wrapping_add(self.offset) & self.mask
    }
}

/// This register holds the local address of the call's frame.
pub const FRAME_POINTER: Register = Register(0);

/// A range of a call's frame, or of a launch's arguments.
#[derive(Clone, Copy)]
pub struct Slot {
    pub offset: u32,
    pub bytes: u32,
}
