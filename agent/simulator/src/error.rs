//! Why a program cannot be loaded, and why a kernel stops.

use std::fmt;

/// What is wrong with a line of PTX, or is not supported.
#[derive(Debug, thiserror::Error)]
#[error("line {line} of the PTX: {reason}")]
pub struct Refusal {
    /// It counts from 1.
    pub line: u32,
    /// It may quote the text.
    pub reason: String,
}

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

/// Returns a [`Refusal`].
macro_rules! refuse {
    ($line:expr, $($format:tt)*) => {
        return Err($crate::Refusal { line: $line, reason: format!("{:.400}", format!($($format)*)) })
    };
}
pub(crate) use refuse;

/// The kinds of fault that NVIDIA's driver tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// An access outside what it may reach, or a call of what is no function.
    Address,
    /// An access that is not aligned to its size.
    Alignment,
    /// A failed `assert`.
    Assertion,
    /// A thread has used up its stack.
    Stack,
    /// Threads wait for others that will never come.
    Deadlock,
    /// Anything else, such as a `trap`.
    Other,
}

impl Cause {
    /// The number and the name of the error that NVIDIA's driver gives.
    pub fn driver_error(self) -> (u32, &'static str) {
        match self {
            Self::Address | Self::Stack => (700, "CUDA_ERROR_ILLEGAL_ADDRESS"),
            Self::Assertion => (710, "CUDA_ERROR_ASSERT"),
            Self::Alignment => (716, "CUDA_ERROR_MISALIGNED_ADDRESS"),
            Self::Deadlock | Self::Other => (719, "CUDA_ERROR_LAUNCH_FAILED"),
        }
    }
}

/// The first mistake of a kernel.
#[derive(Debug, thiserror::Error)]
pub struct Fault {
    /// Its kind.
    pub cause: Cause,
    /// What the thread did, such as "wrote 4 bytes just past `a`".
    pub deed: String,
    /// The line of the source, or else of the PTX.
    pub place: String,
    /// The block's index in the grid.
    pub block: [u32; 3],
    /// The thread's index in its block.
    pub thread: [u32; 3],
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let index = |index: [u32; 3]| match index {
            [x, 0, 0] => x.to_string(),
            [x, y, z] => format!("({x}, {y}, {z})"),
        };
        let (thread, block) = (index(self.thread), index(self.block));
        write!(f, "at {}, thread {thread} of block {block} {}", self.place, self.deed)
    }
}

/// A fault as an instruction knows it.
pub struct Mistake {
    pub cause: Cause,
    pub lane: usize,
    pub deed: String,
}

/// Boxed, so that success is returned in a register.
pub type Attempt<T = ()> = std::result::Result<T, Box<Mistake>>;

#[cold]
pub fn mistake<T>(cause: Cause, lane: usize, deed: impl Into<String>) -> Attempt<T> {
    Err(Box::new(Mistake { cause, lane, deed: deed.into() }))
}
