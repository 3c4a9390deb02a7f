//! Decoded instructions, and helpers that build their operations.

use std::sync::Arc;

use crate::error::{LaneResult, Result};
use crate::machine::{Condition, Lanes, OnLanes, Register, Routine, Slot, Source, vectorised};

pub type Action = OnLanes<LaneResult>;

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
    pub fn may_diverge(&self) -> bool {
        self.guard.is_some() && !matches!(self.operation, Operation::Do(_))
    }
}

/// A warp collective. Each lane offers a value, and `act` runs once all of its `members` have
/// offered theirs.
pub struct Exchange {
    pub members: Source,
    pub offered: Source,
    pub act: Action,
}

pub struct Call {
    pub callee: Callee,
    /// The arguments' slots, which are in the caller's frame like those of the results.
    pub arguments: Vec<Slot>,
    pub results: Vec<Slot>,
}

#[derive(Clone, Copy)]
pub enum Callee {
    /// A register, or the constant address of a function.
    At(Source),
    Routine(Routine),
}

pub struct Barrier {
    pub number: Source,
    /// How many threads take part. `None` means all threads of the block that have not exited.
    pub threads: Option<Source>,
    /// This is false only for `bar.arrive`.
    pub waits: bool,
    pub reduction: Option<Reduction>,
}

pub struct Reduction {
    pub result: Register,
    pub condition: Condition,
    /// Computes the result from the numbers of threads whose condition is true and false.
    pub outcome: fn(u32, u32) -> u64,
}

pub fn action(
    act: impl Fn(&mut Lanes<'_, '_>) -> LaneResult + Send + Sync + 'static,
) -> Result<Operation> {
    Ok(Operation::Do(Box::new(act)))
}

pub fn infallible(act: impl Fn(&mut Lanes<'_, '_>) + Send + Sync + 'static) -> Result<Operation> {
    action(move |lanes| {
        act(lanes);
        Ok(())
    })
}

/// Builds an operation that applies `function` to each active lane's operands, one lane at a time.
pub fn each_lane<const N: usize>(
    result: Register,
    operands: [Source; N],
    function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Result<Operation> {
    infallible(move |lanes| lanes.compute(result, operands, &function))
}

/// Like [`each_lane`], for a function that is simple enough to be vectorised.
pub fn all_lanes<const N: usize>(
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
