//! A wasm32 guest's reads and writes, which are passed to wasmtime in chunks.
//!
//! wasmtime copies the whole buffer of a call, which would count against the run's memory, and it
//! refuses one of over 128 MiB.

use wasmtime::{Caller, Linker, Result};
use wasmtime_wasi::p1::types::Iovec;
use wasmtime_wasi::p1::wasi_snapshot_preview1 as calls;
use wiggle::{GuestMemory, GuestPtr};

use super::budgeted;
use super::entry::{MODULE, enter};
use crate::worker::state::State;

const CHUNK_BYTES: u32 = 1 << 20;

#[derive(Clone, Copy)]
enum Operation {
    Read,
    ReadAt(i64),
    Write,
    WriteAt(i64),
}

/// The arguments that all four calls share.
#[derive(Clone, Copy)]
struct Transfer {
    file: i32,
    iovecs: i32,
    count: i32,
    /// Where the number of bytes that were moved goes.
    result: i32,
}

impl Transfer {
    async fn run(self, mut caller: Caller<'_, State>, operation: Operation) -> Result<i32> {
        let memory = GuestMemory::Unshared(enter(&mut caller)?.0);
        let Some((place, whole)) = self.long_iovec(&memory) else {
            return self.call(&mut caller, operation, 0).await;
        };
        // wasmtime takes an iovec only from guest memory, so the guest's own describes each chunk.
        let chunked = Self { iovecs: place.offset() as i32, count: 1, ..self };
        let result = GuestPtr::<u32>::new(self.result as u32);
        let mut moved = 0;
        loop {
            let buf_len = CHUNK_BYTES.min(whole.buf_len - moved);
            let chunk = Iovec { buf: whole.buf.add(moved)?, buf_len };
            GuestMemory::Unshared(enter(&mut caller)?.0).write(place, chunk)?;
            let errno = chunked.call(&mut caller, operation, moved.into()).await?;

            let mut memory = GuestMemory::Unshared(enter(&mut caller)?.0);
            memory.write(place, whole.clone())?;
            if errno != 0 && moved == 0 {
                return Ok(errno);
            }
            let more = if errno == 0 { memory.read(result)? } else { 0 };
            moved += more;
            if more < buf_len || moved == whole.buf_len {
                return Ok(memory.write(result, moved).map(|()| 0)?);
            }
        }
    }

    /// wasmtime serves only the first iovec that is not empty. Returns that one if it is long.
    fn long_iovec(self, memory: &GuestMemory<'_>) -> Option<(GuestPtr<Iovec>, Iovec)> {
        let iovecs = GuestPtr::<[Iovec]>::new((self.iovecs as u32, self.count as u32));
        let read = |place: GuestPtr<Iovec>| Some((place, memory.read(place).ok()?));
        let mut readable = iovecs.iter().map_while(|place| read(place.ok()?));
        readable.find(|(_, it)| it.buf_len > 0).filter(|(_, it)| it.buf_len > CHUNK_BYTES)
    }

    /// Makes one call, `skipped` bytes past the offset if the operation has one.
    async fn call(
        self,
        caller: &mut Caller<'_, State>,
        operation: Operation,
        skipped: i64,
    ) -> Result<i32> {
        let Self { file, iovecs, count, result } = self;
        let (bytes, state) = enter(caller)?;
        let memory = &mut GuestMemory::Unshared(bytes);
        match operation {
            Operation::Read => {
                calls::fd_read(&mut state.wasi, memory, file, iovecs, count, result).await
            }
            Operation::ReadAt(offset) => {
                let offset = offset.saturating_add(skipped);
                calls::fd_pread(&mut state.wasi, memory, file, iovecs, count, offset, result).await
            }
            Operation::Write => {
                budgeted::fd_write(state, memory, file, iovecs, count, result).await
            }
            Operation::WriteAt(offset) => {
                let offset = offset.saturating_add(skipped);
                budgeted::fd_pwrite(state, memory, file, iovecs, count, offset, result).await
            }
        }
    }
}

/// Replaces the four calls.
pub fn define(linker: &mut Linker<State>) -> Result<()> {
    for (name, operation) in [("fd_read", Operation::Read), ("fd_write", Operation::Write)] {
        linker.func_wrap_async(MODULE, name, move |caller, (file, iovecs, count, result)| {
            Box::new(Transfer { file, iovecs, count, result }.run(caller, operation))
        })?;
    }
    let read_at: fn(i64) -> Operation = Operation::ReadAt;
    for (name, at) in [("fd_pread", read_at), ("fd_pwrite", Operation::WriteAt)] {
        linker.func_wrap_async(
            MODULE,
            name,
            move |caller, (file, iovecs, count, offset, result)| {
                Box::new(Transfer { file, iovecs, count, result }.run(caller, at(offset)))
            },
        )?;
    }
    Ok(())
}
