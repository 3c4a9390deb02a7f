//! Decodes each PTX instruction into an executable form.
//!
//! An instruction that only changes registers or memory becomes a closure over the lanes of a warp.
//! Control flow and barriers become data, which the scheduler interprets.

mod atomics;
mod bits;
mod collectives;
mod compare;
mod control;
mod convert;
mod decoder;
mod fragments;
mod integer;
mod matrix;
mod memory;
mod moves;
mod real;
mod rounding;
mod video;

use std::sync::Arc;

pub use control::{Barrier, Call, Callee};
pub use decoder::Constants;
use decoder::Decoder;

use crate::error::{Attempt, Result, refuse};
use crate::machine::{Lanes, OnLanes, vectorised};
use crate::program::Scope;
use crate::syntax;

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

pub type Action = OnLanes<Attempt>;

/// A warp collective. Each lane offers a value, and `act` runs once all of its `members` have
/// offered theirs.
pub struct Exchange {
    pub members: Source,
    pub offered: Source,
    pub act: Action,
}

pub struct Instruction {
    /// The instruction's predicate. It returns the mask of the lanes that execute the instruction.
    pub guard: Option<OnLanes<u32>>,
    /// Whether this is a reconvergence point, where diverged lanes may wait for the others.
    pub is_join: bool,
    pub operation: Operation,
}

pub enum Operation {
    Do(Action),
    /// An action that needs all live lanes of the warp at once.
    DoTogether(Action),
    Exchange(Box<Exchange>),
    Branch(u32),
    BranchByIndex(Source, Arc<[u32]>),
    Call(Box<Call>),
    Return,
    Exit,
    Barrier(Box<Barrier>),
}

impl Instruction {
    pub const RETURN: Self = Self { guard: None, is_join: false, operation: Operation::Return };

    /// Returns whether some lanes may go on to the next instruction while others go elsewhere.
    pub fn may_part_lanes(&self) -> bool {
        self.guard.is_some() && !matches!(self.operation, Operation::Do(_))
    }
}

fn action(
    act: impl Fn(&mut Lanes<'_, '_>) -> Attempt + Send + Sync + 'static,
) -> Result<Operation> {
    Ok(Operation::Do(Box::new(act)))
}

fn infallible(act: impl Fn(&mut Lanes<'_, '_>) + Send + Sync + 'static) -> Result<Operation> {
    action(move |lanes| {
        act(lanes);
        Ok(())
    })
}

/// Builds an operation that applies `function` to each active lane's operands, one lane at a time.
fn each_lane<const N: usize>(
    result: Register,
    operands: [Source; N],
    function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Result<Operation> {
    infallible(move |lanes| lanes.compute(result, operands, &function))
}

/// Like [`each_lane`], for a function that is simple enough to be vectorised.
fn all_lanes<const N: usize>(
    result: Register,
    operands: [Source; N],
    function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Result<Operation> {
    Ok(Operation::Do(vectorised(
        #[inline(always)]
        move |lanes| {
            match lanes.mask {
                u32::MAX => lanes.write_all(result, lanes.map(operands, &function)),
                _ => lanes.compute(result, operands, &function),
            }
            Ok(())
        },
    )))
}

pub fn decode<'a>(
    written: &'a syntax::Instruction<'a>,
    scope: &mut Scope<'a, '_>,
) -> Result<Instruction> {
    let decoder = &mut Decoder::new(written, scope);
    let guard = written.guard.as_ref().map(|guard| decoder.condition_of(guard)).transpose()?;
    let guard = guard.map(|guard| {
        vectorised(
            #[inline(always)]
            move |lanes| lanes.holding(guard),
        )
    });
    let operation = match decoder.opcode {
        opcode if matches!(opcode, "mapa" | "getctarank") || written.word.contains("cluster") => {
            refuse!(written.line, "`{}` is for clusters, which are not supported", written.word)
        }
        "add" | "sub" | "mul" | "mad" | "fma" | "div" | "min" | "max" | "abs" | "neg"
        | "copysign" | "rcp" | "sqrt" | "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh"
            if decoder.is_for_reals() =>
        {
            real::decode(decoder)
        }
        "add" | "addc" | "sub" | "subc" | "mul" | "mad" | "madc" | "mul24" | "mad24" | "sad"
        | "div" | "rem" | "min" | "max" | "abs" | "neg" | "dp4a" | "dp2a" => {
            integer::decode(decoder)
        }
        "and" | "or" | "xor" | "not" | "cnot" | "lop3" | "shl" | "shr" | "shf" | "popc" | "clz"
        | "bfind" | "fns" | "brev" | "bfe" | "bfi" | "bmsk" | "szext" | "prmt" => {
            bits::decode(decoder)
        }
        "setp" | "set" | "selp" | "slct" | "testp" => compare::decode(decoder),
        "cvt" => convert::decode(decoder),
        "mov" | "cvta" | "isspacep" => moves::decode(decoder),
        "ld" | "ldu" | "st" | "atom" | "red" | "cp" | "membar" | "fence" | "prefetch"
        | "prefetchu" | "createpolicy" | "applypriority" | "discard" | "mbarrier" => {
            memory::decode(decoder)
        }
        "bar" if decoder.has("warp") => collectives::decode(decoder),
        "shfl" | "vote" | "match" | "redux" | "activemask" => collectives::decode(decoder),
        "ldmatrix" | "movmatrix" | "mma" | "wmma" => matrix::decode(decoder),
        "bra" | "brx" | "call" | "ret" | "exit" | "bar" | "barrier" | "trap" | "brkpt"
        | "nanosleep" => control::decode(decoder),
        opcode if opcode.starts_with('v') => video::decode(decoder),
        _ => decoder.unsupported(),
    }?;
    decoder.finish().map(|()| Instruction { guard, is_join: false, operation })
}
