//! Keeps a guest from filling the disk, or the agent's table of open files.
//!
//! Writes are counted as they happen, since a look at a folder misses an open file that was removed.

use std::sync::Arc;

use bytesize::ByteSize;
use wasmtime::{Linker, Result, Trap};
use wasmtime_wasi::p1::types::{Errno, Lookupflags, Oflags};
use wasmtime_wasi::p1::wasi_snapshot_preview1::{self as calls, WasiSnapshotPreview1};
use wiggle::{GuestMemory, GuestPtr};

use super::{MODULE, enter};
use crate::RunStatus;
use crate::host::{Host, State};
use crate::output::Output;

const MAX_OPEN_FILES: u32 = 256;
const MAX_CREATED_FILES: u64 = 10_000;
/// A write after a seek costs at least this, as it may take a block of its own in a sparse file.
const BLOCK_BYTES: u64 = 4096;

pub struct FileBudget {
    limit: u64,
    setting: &'static str,
    output: Arc<Output>,
    /// The request that `bytes` and `files` were spent on.
    request: u64,
    bytes: u64,
    files: u64,
    /// Seeks that no write has paid for. A guest may make one in each of its files before it writes.
    moves: u64,
}

impl FileBudget {
    pub fn new(limit: u64, setting: &'static str, output: Arc<Output>) -> Self {
        Self { limit, setting, output, request: 0, bytes: 0, files: 0, moves: 0 }
    }

    fn spend_on_write(&mut self, host: &Host, bytes: u32) -> Result<()> {
        let least = if self.moves > 0 { BLOCK_BYTES } else { 0 };
        self.moves = self.moves.min(MAX_CREATED_FILES).saturating_sub(1);
        self.spend(host, least.max(bytes.into()), 0)
    }

    fn spend(&mut self, host: &Host, bytes: u64, files: u64) -> Result<()> {
        if self.request != host.service.received {
            (self.request, self.bytes, self.files) = (host.service.received, 0, 0);
        }
        self.bytes += bytes;
        self.files += files;
        let message = if self.bytes > self.limit {
            format!(
                "the guest wrote over {} to files; {} sets the limit",
                ByteSize(self.limit),
                self.setting
            )
        } else if self.files > MAX_CREATED_FILES {
            format!("the guest created over {MAX_CREATED_FILES} files and folders")
        } else {
            return Ok(());
        };
        host.stop.request(RunStatus::Failed, message);
        Err(Trap::Interrupt.into())
    }
}

fn result_at(memory: &GuestMemory<'_>, address: i32) -> Result<u32> {
    Ok(memory.read(GuestPtr::<u32>::new(address as u32))?)
}

/// Declares calls with code that runs before them, or after their success, where there is a budget.
macro_rules! around {
    (|$budget:ident, $state:ident, $memory:ident, $printed:ident| $(
        fn $name:ident($($parameter:ident: $ty:ty),*) $(before $before:block)? $(after $after:block)?;
    )*) => {
        $(
            #[allow(unused_variables, unreachable_code, reason = "each call needs some of it")]
            #[allow(clippy::too_many_arguments, reason = "WASI chooses them")]
            pub async fn $name(
                $state: &mut State,
                $memory: &mut GuestMemory<'_>,
                $($parameter: $ty),*
            ) -> Result<i32> {
                $(if let Some($budget) = &mut $state.files $before)?
                let writes = $state.files.as_ref().map(|budget| budget.output.guest_writes());
                let errno = calls::$name(&mut $state.wasi, $memory, $($parameter),*).await?;
                $(if let (Some($budget), 0) = (&mut $state.files, errno) {
                    let $printed = writes != Some($budget.output.guest_writes());
                    $after
                })?
                Ok(errno)
            }
        )*

        /// Puts them in the place of wasmtime's own.
        pub fn define(linker: &mut Linker<State>) -> Result<()> {
            $(linker.func_wrap_async(MODULE, stringify!($name), |mut caller, ($($parameter,)*): ($($ty,)*)| {
                Box::new(async move {
                    let (bytes, state) = enter(&mut caller)?;
                    $name(state, &mut GuestMemory::Unshared(bytes), $($parameter),*).await
                })
            })?;)*
            Ok(())
        }
    };
}

around! { |budget, state, memory, printed|
    fn fd_write(file: i32, pieces: i32, count: i32, written: i32) after {
        if !printed {
            budget.spend_on_write(&state.host, result_at(memory, written)?)?;
        }
    };
    fn fd_pwrite(file: i32, pieces: i32, count: i32, offset: i64, written: i32) after {
        budget.spend(&state.host, BLOCK_BYTES.max(result_at(memory, written)?.into()), 0)?;
    };
    fn fd_seek(file: i32, offset: i64, whence: i32, position: i32) after {
        budget.moves += u64::from(offset != 0);
    };
    fn fd_filestat_set_size(file: i32, size: i64) after {
        budget.moves += 1;
    };
    fn path_create_directory(folder: i32, path: i32, length: i32) after {
        budget.spend(&state.host, 0, 1)?;
    };
    fn path_open(
        folder: i32, lookup: i32, path: i32, length: i32, flags: i32, rights: i64,
        inherited: i64, modes: i32, opened: i32
    ) before {
        if flags as u16 & Oflags::CREAT.bits() != 0 {
            let (path, follow) = (GuestPtr::new((path as u32, length as u32)), Lookupflags::SYMLINK_FOLLOW);
            let found = state.wasi.path_filestat_get(memory, folder.into(), follow, path).await;
            budget.spend(&state.host, 0, found.is_err().into())?;
        }
    } after {
        // Free numbers are used first, so a high one means that all below it are open.
        let file = result_at(memory, opened)?;
        if file >= MAX_OPEN_FILES {
            calls::fd_close(&mut state.wasi, memory, file as i32).await?;
            return Ok(Errno::Mfile as i32);
        }
    };
    fn path_link(from: i32, lookup: i32, old: i32, old_length: i32, to: i32, new: i32, length: i32) before {
        return Ok(Errno::Notsup as i32);
    };
    fn path_symlink(old: i32, old_length: i32, folder: i32, new: i32, length: i32) before {
        return Ok(Errno::Notsup as i32);
    };
}
