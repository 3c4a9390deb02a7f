//! Runs a launch. Blocks are spread over the cores, a block's warps take turns, and a warp's lanes
//! execute together.

mod access;
mod block;
mod calls;
mod exchanges;
mod lanes;
mod routines;
mod simd;
mod spaces;
mod stacks;
mod warp;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use std::time::{Duration, Instant};

pub use access::{Access, Coalesced, Verb};
use block::Block;
pub use lanes::{AlignedRow, LANES, Lanes, Position, Row, each};
pub use routines::Routine;
pub use simd::{OnLanes, vectorised};

use crate::memory::Bytes;
use crate::{Cause, Fault, Kernel, MAX_COOPERATIVE_BLOCKS, MAX_SHARED_BYTES, Memory, Program};

/// A launch runs on one thread for this long, because starting more would slow a short one down.
const TIME_ALONE: Duration = Duration::from_micros(200);
/// CUDA's cooperative groups keep a size and the grid's barrier there.
const WORKSPACE_BYTES: u64 = 8;

/// Receives what kernels print. It is called once for each `printf`, from any thread.
pub type Output<'a> = &'a (dyn Fn(&[u8]) + Sync);

/// The shape and the arguments of a launch.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// The number of blocks along each axis.
    pub grid: [u32; 3],
    /// The number of threads along each axis of a block.
    pub block: [u32; 3],
    /// The dynamic shared memory of each block.
    pub shared_bytes: u32,
    /// The packed arguments, laid out as [`Kernel::parameters`] says.
    pub arguments: &'a [u8],
    /// How many blocks may run at once.
    pub cores: u32,
    /// Where `printf` writes.
    pub output: Output<'a>,
}

/// Options that few launches need.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// All blocks run at once, whatever the cores, so that they can wait for each other.
    pub is_cooperative: bool,
    /// Each running block calls this between the turns of its warps. If it returns true, the kernel
    /// fails.
    pub should_stop: Option<&'a (dyn Fn() -> bool + Sync)>,
}

/// What all the blocks of a launch share.
pub struct Grid<'a> {
    program: &'a Program,
    memory: &'a Memory,
    pub kernel: &'a Kernel,
    pub launch: &'a Launch<'a>,
    options: Options<'a>,
    /// Its address in a cooperative launch, or else zero.
    pub workspace: u64,
    arguments: Bytes,
    next_block: Counter,
    has_failed: AtomicBool,
}

/// A counter with its own cache lines, because all cores update it.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicU64);

impl Program {
    /// Runs one of this program's kernels to its end, or to its first fault.
    pub fn launch(
        &self,
        kernel: &Kernel,
        launch: &Launch<'_>,
        memory: &Memory,
    ) -> Result<(), Fault> {
        self.launch_with(kernel, launch, Options::default(), memory)
    }

    /// Like [`Self::launch`], with options.
    pub fn launch_with(
        &self,
        kernel: &Kernel,
        launch: &Launch<'_>,
        options: Options<'_>,
        memory: &Memory,
    ) -> Result<(), Fault> {
        let failure = |deed: &str| {
            let (block, thread, place) = ([0; 3], [0; 3], "the launch".into());
            Fault { cause: Cause::Other, deed: deed.into(), place, block, thread }
        };
        check(kernel, launch, options).map_err(failure)?;
        let no_room = || failure("found no memory to start with");
        let arguments = Bytes::poisoned(launch.arguments.len()).ok_or_else(no_room)?;
        arguments.write(0, launch.arguments);
        let mut workspace = 0;
        if options.is_cooperative {
            workspace = memory.allocate(WORKSPACE_BYTES).ok_or_else(no_room)?;
            memory.fill(workspace, WORKSPACE_BYTES, 0);
        }
        let (program, (next_block, has_failed)) = (self, Default::default());
        let grid = Grid {
            program,
            memory,
            kernel,
            launch,
            options,
            workspace,
            arguments,
            next_block,
            has_failed,
        };
        let outcome = grid.run();
        if options.is_cooperative {
            memory.free(workspace);
        }
        outcome
    }
}

fn check(kernel: &Kernel, launch: &Launch<'_>, options: Options<'_>) -> Result<(), &'static str> {
    if options.is_cooperative && volume(launch.grid) > MAX_COOPERATIVE_BLOCKS.into() {
        return Err("is in a cooperative launch of more blocks than can run at once");
    }
    if !(1..=kernel.most_threads.into()).contains(&volume(launch.block)) {
        return Err("is in a block of a size that the kernel does not allow");
    }
    if kernel.static_shared_bytes + u64::from(launch.shared_bytes) > MAX_SHARED_BYTES.into() {
        return Err("needs more shared memory than a block has");
    }
    Ok(())
}

fn volume(shape: [u32; 3]) -> u64 {
    shape.into_iter().fold(1, |product: u64, length| product.saturating_mul(length.into()))
}

/// Converts a linear index to coordinates in a shape that is not empty. X varies fastest.
fn coordinates(number: u64, shape: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = shape.map(u64::from);
    [number % width, number / width % height, number / width / height].map(|value| value as u32)
}

impl Grid<'_> {
    fn run(&self) -> Result<(), Fault> {
        let (is_cooperative, started) = (self.options.is_cooperative, Instant::now());
        let threads = if is_cooperative { MAX_COOPERATIVE_BLOCKS } else { self.launch.cores };
        let mut idle_cores = 1..u64::from(threads).min(volume(self.launch.grid)) as u32;
        std::thread::scope(|scope| {
            // If a thread cannot be started, the others run its blocks.
            let start = |core| {
                let work = move || self.run_blocks(&mut Block::new(self, core));
                std::thread::Builder::new().spawn_scoped(scope, work).ok()
            };
            let (mut workers, mut block, mut own) = (Vec::new(), Block::new(self, 0), Ok(()));
            while workers.is_empty()
                && let Some(index) = self.take_block()
            {
                own = self.run_block(&mut block, index, &mut || {
                    if !idle_cores.is_empty() && (is_cooperative || started.elapsed() > TIME_ALONE)
                    {
                        workers.extend(idle_cores.by_ref().filter_map(start));
                    }
                });
            }
            // This thread's allocations share cache lines with the program, which the other threads
            // keep reading. A new thread replaces it, to avoid that false sharing.
            if !workers.is_empty() && own.is_ok() {
                match start(0) {
                    Some(worker) => workers.push(worker),
                    None => own = self.run_blocks(&mut block),
                }
            }
            let theirs =
                workers.into_iter().map(|it| it.join().expect("the simulator does not panic"));
            let faults = theirs.chain([own]).filter_map(Result::err);
            faults.min_by_key(|&Fault { block: [x, y, z], .. }| [z, y, x]).map_or(Ok(()), Err)
        })
    }

    /// Claims the next block. Blocks start in order, because a kernel may wait for an earlier
    /// block.
    fn take_block(&self) -> Option<[u32; 3]> {
        let number = self.next_block.0.fetch_add(1, Relaxed);
        (number < volume(self.launch.grid) && !self.has_failed.load(Relaxed))
            .then(|| coordinates(number, self.launch.grid))
    }

    fn run_block(
        &self,
        block: &mut Block<'_>,
        index: [u32; 3],
        between_turns: &mut dyn FnMut(),
    ) -> Result<(), Fault> {
        block.run(index, between_turns).inspect_err(|_| self.has_failed.store(true, Relaxed))
    }

    fn run_blocks(&self, block: &mut Block<'_>) -> Result<(), Fault> {
        std::iter::from_fn(|| self.take_block())
            .try_for_each(|index| self.run_block(block, index, &mut || ()))
    }
}
