//! The calls for threads.

use std::sync::atomic::Ordering;

use offhost_abi::{STACK_GUARD_BYTES, limits};
use offhost_api::worker::Call;
use offhost_core::{Result, Tripwires};

use super::parameters::Slot;
use super::state::HostCall;
use super::thread::NewThread;
use crate::worker::guards::{self, PAGE_BYTES};
use crate::worker::shared_memory;

const STACK_ALIGNMENT: u64 = 16;
/// More than the worker needs of the run's memory for one thread.
const THREAD_ROOM_BYTES: usize = 4 << 20;

impl HostCall<'_> {
    pub fn core_count(&mut self, count: Slot<u32>) -> Result<()> {
        count.set(&self.memory, self.host.common.cores)
    }

    pub fn thread_start(
        &mut self,
        argument: u64,
        stack: u64,
        stack_length: u64,
        is_running: u64,
    ) -> Result<()> {
        require!(
            self.host.common.memory.is_some(),
            InvalidArgument,
            "only a guest with a shared memory can start a thread"
        );
        let stack = self.memory.range(stack, stack_length, "a thread's stack")?;
        require!(
            stack.begin % PAGE_BYTES == 0
                && stack.end % STACK_ALIGNMENT == 0
                && stack_length > STACK_GUARD_BYTES,
            InvalidArgument,
            "a thread's stack must start at a multiple of {PAGE_BYTES}, end at a multiple of \
             {STACK_ALIGNMENT} and have over {STACK_GUARD_BYTES} bytes, but it is {stack}"
        );
        self.memory.range(is_running, size_of::<u32>() as u64, "a thread's word")?;
        require!(is_running.is_multiple_of(4), InvalidArgument, "a thread's word must be aligned");

        let (limit, threads) = (limits::THREADS, &self.host.common.threads);
        let one_more = |count| (count < limit).then_some(count + 1);
        let has_room = threads.fetch_update(Ordering::SeqCst, Ordering::SeqCst, one_more).is_ok();
        require!(has_room, LimitExceeded, "a guest may have {limit} threads at once");
        let thread =
            NewThread { argument, stack, is_running, guard_bytes: self.memory.guard_bytes };
        self.spawn(thread).map_err(|error| {
            self.host.common.threads.fetch_sub(1, Ordering::SeqCst);
            let _ = guards::lower(thread.stack_guard(self.memory.bytes));
            error!(OutOfMemory, "cannot start a thread: {error}")
        })
    }

    fn spawn(&mut self, thread: NewThread) -> std::io::Result<()> {
        let start = self.host.start_thread.clone().ok_or(std::io::ErrorKind::Unsupported)?;
        if self.host.tables.is_alone() {
            let confined: std::result::Result<(), String> =
                self.host.common.agent.ask(&Call::UseThreads);
            confined.map_err(std::io::Error::other)?;
        }
        // A thread that finds no room for its signal stack would abort the worker.
        std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(THREAD_ROOM_BYTES)?;
        let stack = thread.stack.begin as usize..thread.stack.end as usize;
        shared_memory::avoid_huge_pages(self.memory.bytes.part(stack));
        // The tripwires would take a fault in the guard for one of theirs.
        self.host.common.tripwires.inspect(|tripwires| tripwires.unwatch(thread.stack));
        guards::raise(thread.stack_guard(self.memory.bytes))?;
        // Each lock is given up before the next is taken. If the start fails, dropping the new seats
        // takes both again.
        let host = self.host.another();
        self.host.tables.leave();
        start(host, self.wasi.another(), thread)
    }

    pub fn thread_exit(&mut self) -> Result<()> {
        self.ends_thread = !self.host.is_first;
        Err(error!(InvalidArgument, "the guest's first thread can only end with the guest"))
    }
}
