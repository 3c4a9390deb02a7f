//! Keeps a guest from filling the disk, or the agent's table of open files.
//!
//! Writes are counted as they happen, since a look at a folder misses an open file that was removed.
//! `fd_allocate` needs no counting, as wasmtime refuses it.

use std::collections::HashSet;
use std::sync::Arc;

use bytesize::ByteSize;
use wasmtime::{Linker, Result, Trap};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p1::types::{Errno, Filetype, Lookupflags, Oflags};
use wasmtime_wasi::p1::wasi_snapshot_preview1::{self as calls, WasiSnapshotPreview1};
use wiggle::{GuestMemory, GuestPtr};

use super::{MODULE, enter};
use crate::host::State;
use crate::output::Output;
use crate::{RunStatus, Stop};

const MAX_OPEN_FILES: u32 = 256;
const MAX_CREATED_FILES: u64 = 10_000;
/// A write after a seek costs at least this, as it may take a block of its own in a sparse file.
const BLOCK_BYTES: u64 = 4096;
/// A rename may enlarge a folder by this much, and a folder never shrinks.
const ENTRY_BYTES: u64 = 512;

pub struct FileBudget {
    limit: u64,
    setting: &'static str,
    /// Only a deployed service starts afresh with each request. A job makes up its own one.
    is_service: bool,
    output: Arc<Output>,
    stop: Stop,
    /// The request that `spent` is for.
    request: u64,
    spent: Spent,
    /// Seeks that no write has paid for. A guest may make one in each of its files before it writes.
    moves: u64,
    /// The descriptors whose next write may lie beyond the end of their file.
    sought: HashSet<i32>,
    /// One more than the highest descriptor that the guest has opened.
    descriptors: u32,
}

#[derive(Clone, Copy, Default)]
struct Spent {
    written: u64,
    /// What files and folders have grown by without being written. It has the same limit apart,
    /// since a guest may well size a file first and then fill it.
    stretched: u64,
    created: u64,
}

impl Spent {
    fn written(written: u64) -> Self {
        Self { written, ..Self::default() }
    }

    fn stretched(stretched: u64) -> Self {
        Self { stretched, ..Self::default() }
    }

    fn created(created: u64) -> Self {
        Self { created, ..Self::default() }
    }
}

impl FileBudget {
    pub fn new(
        limit: u64,
        setting: &'static str,
        is_service: bool,
        output: Arc<Output>,
        stop: Stop,
    ) -> Self {
        let (request, spent, moves, sought, descriptors) = Default::default();
        Self {
            limit,
            setting,
            is_service,
            output,
            stop,
            request,
            spent,
            moves,
            sought,
            descriptors,
        }
    }

    /// Starts on a service's new request. A file that was removed and is still open is carried
    /// over, since no one else can see that it grows, or free it.
    async fn renew(&mut self, request: u64, wasi: &mut WasiP1Ctx, memory: &mut GuestMemory<'_>) {
        if !self.is_service || self.request == request {
            return;
        }
        (self.request, self.spent) = (request, Spent::default());
        for file in 0..self.descriptors {
            let status = wasi.fd_filestat_get(memory, file.into()).await.ok();
            let hidden = status.filter(|it| it.nlink == 0 && it.filetype == Filetype::RegularFile);
            self.spent.written = self.spent.written.saturating_add(hidden.map_or(0, |it| it.size));
        }
    }

    /// Counts the hole that would lie between a file's end and `offset`.
    async fn spend_on_hole(
        &mut self,
        wasi: &mut WasiP1Ctx,
        memory: &mut GuestMemory<'_>,
        file: i32,
        offset: u64,
    ) -> Result<()> {
        let Ok(status) = wasi.fd_filestat_get(memory, file.into()).await else { return Ok(()) };
        self.spend(Spent::stretched(offset.saturating_sub(status.size)))
    }

    fn spend_on_write(&mut self, bytes: u32) -> Result<()> {
        let least = if self.moves > 0 { BLOCK_BYTES } else { 0 };
        self.moves = self.moves.min(MAX_CREATED_FILES).saturating_sub(1);
        self.spend(Spent::written(least.max(bytes.into())))
    }

    fn spend(&mut self, more: Spent) -> Result<()> {
        let Spent { written, stretched, created } = &mut self.spent;
        *written = written.saturating_add(more.written);
        *stretched = stretched.saturating_add(more.stretched);
        *created += more.created;
        let (limit, setting) = (ByteSize(self.limit), self.setting);
        let message = if *written > self.limit {
            format!("the guest wrote over {limit} to files; {setting} sets the limit")
        } else if *stretched > self.limit {
            format!(
                "the guest enlarged files and folders by over {limit}; {setting} sets the limit"
            )
        } else if *created > MAX_CREATED_FILES {
            format!("the guest created over {MAX_CREATED_FILES} files and folders")
        } else {
            return Ok(());
        };
        self.fail(message)
    }

    /// Few programs look at the result of each write, so a full disk would pass for a success.
    fn check_disk(&self, errno: i32) -> Result<()> {
        match [Errno::Nospc, Errno::Dquot].map(|full| full as i32).contains(&errno) {
            true => self.fail("the guest cannot write to a file, as the disk is full".into()),
            false => Ok(()),
        }
    }

    fn fail(&self, message: String) -> Result<()> {
        self.stop.request(RunStatus::Failed, message);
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
                if let Some(budget) = &mut $state.files {
                    budget.renew($state.host.service.received, &mut $state.wasi, $memory).await;
                }
                $(if let Some($budget) = &mut $state.files $before)?
                let writes = $state.files.as_ref().map(|budget| budget.output.guest_writes());
                let errno = calls::$name(&mut $state.wasi, $memory, $($parameter),*).await?;
                if let Some(budget) = &$state.files {
                    budget.check_disk(errno)?;
                }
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
    fn fd_write(file: i32, pieces: i32, count: i32, written: i32) before {
        if budget.sought.remove(&file) && let Ok(position) = state.wasi.fd_tell(memory, file.into()) {
            budget.spend_on_hole(&mut state.wasi, memory, file, position).await?;
        }
    } after {
        if !printed {
            budget.spend_on_write(result_at(memory, written)?)?;
        }
    };
    fn fd_pwrite(file: i32, pieces: i32, count: i32, offset: i64, written: i32) before {
        budget.spend_on_hole(&mut state.wasi, memory, file, offset.max(0) as u64).await?;
    } after {
        let bytes = BLOCK_BYTES.max(result_at(memory, written)?.into());
        budget.spend(Spent::written(bytes))?;
    };
    fn fd_seek(file: i32, offset: i64, whence: i32, position: i32) after {
        if offset != 0 {
            budget.moves += 1;
            budget.sought.insert(file);
        }
    };
    fn fd_renumber(old: i32, new: i32) after {
        budget.sought.insert(new);
    };
    fn fd_filestat_set_size(file: i32, size: i64) before {
        budget.spend_on_hole(&mut state.wasi, memory, file, size.max(0) as u64).await?;
    } after {
        budget.moves += 1;
        // A file that is cut short leaves each of its descriptors where it was.
        budget.sought.extend(0..budget.descriptors as i32);
    };
    fn path_rename(from: i32, old: i32, old_length: i32, to: i32, new: i32, length: i32) after {
        budget.spend(Spent::stretched(ENTRY_BYTES))?;
    };
    fn path_create_directory(folder: i32, path: i32, length: i32) after {
        budget.spend(Spent::created(1))?;
    };
    fn path_open(
        folder: i32, lookup: i32, path: i32, length: i32, flags: i32, rights: i64,
        inherited: i64, modes: i32, opened: i32
    ) before {
        if flags as u16 & Oflags::CREAT.bits() != 0 {
            let (path, follow) = (GuestPtr::new((path as u32, length as u32)), Lookupflags::SYMLINK_FOLLOW);
            let found = state.wasi.path_filestat_get(memory, folder.into(), follow, path).await;
            budget.spend(Spent::created(found.is_err().into()))?;
        }
    } after {
        // Free numbers are used first, so a high one means that all below it are open.
        let file = result_at(memory, opened)?;
        if file >= MAX_OPEN_FILES {
            calls::fd_close(&mut state.wasi, memory, file as i32).await?;
            return Ok(Errno::Mfile as i32);
        }
        budget.descriptors = budget.descriptors.max(file + 1);
        if flags as u16 & Oflags::TRUNC.bits() != 0 {
            budget.sought.extend((0..budget.descriptors as i32).filter(|&other| other != file as i32));
        }
    };
    fn path_link(from: i32, lookup: i32, old: i32, old_length: i32, to: i32, new: i32, length: i32) before {
        return Ok(Errno::Notsup as i32);
    };
    fn path_symlink(old: i32, old_length: i32, folder: i32, new: i32, length: i32) before {
        return Ok(Errno::Notsup as i32);
    };
}
