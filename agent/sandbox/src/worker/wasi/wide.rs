//! WASI preview 1 for wasm64, as Emscripten declares it: every pointer and size has 64 bits.
//! Each call goes through a [`Bounce`] to the one that a 32-bit guest would make. A guest has
//! no sockets, so their calls are left out.

use wasmtime::{Linker, Result};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p1::wasi_snapshot_preview1 as calls;
use wiggle::GuestMemory;

use super::bounce::Bounce;
use super::entry::{MODULE, enter};
use super::{budgeted, clocks, paths};
use crate::worker::state::State;

const TIME_BYTES: u64 = 8;
const FDSTAT_BYTES: u64 = 24;
const FILESTAT_BYTES: u64 = 64;
const SUBSCRIPTION_BYTES: u64 = 48;
const EVENT_BYTES: u64 = 32;

type Sizes = fn(&mut WasiP1Ctx, &mut GuestMemory<'_>, i32, i32) -> Result<i32>;

/// The number of some strings, and their bytes.
fn measure(wasi: &mut WasiP1Ctx, sizes: Sizes) -> Result<[u32; 2]> {
    let mut result = [0; 2];
    sizes(wasi, &mut GuestMemory::Unshared(bytemuck::bytes_of_mut(&mut result)), 0, 4)?;
    Ok(result)
}

/// After each signature come the narrow arguments, and then the call that takes them.
macro_rules! widen {
    ($linker:ident, |$state:ident, $bounce:ident| $(
        fn $name:ident($($parameter:ident: $ty:ty),*) { $(let $narrow:pat = $value:expr;)* }
            => $module:ident($context:expr $(, $argument:expr)*) $(.$await:tt)?;
    )*) => {$(
        $linker.func_wrap_async(MODULE, stringify!($name), |mut caller, ($($parameter,)*): ($($ty,)*)| {
            Box::new(async move {
                let (guest, $state) = enter(&mut caller)?;
                let mut $bounce = Bounce::new(guest, $state.host.guard_bytes);
                $(let $narrow = $value;)*
                let errno = $module::$name($context, &mut $bounce.memory() $(, $argument)*)$(.$await)??;
                Ok($bounce.finish(errno))
            })
        })?;
    )*};
}

pub fn define(linker: &mut Linker<State>) -> Result<()> {
    define_for_process(linker)?;
    define_for_files(linker)?;
    define_for_paths(linker)
}

fn define_for_process(linker: &mut Linker<State>) -> Result<()> {
    widen! { linker, |state, bounce|
        fn args_sizes_get(count: u64, bytes: u64) {
            let (count, bytes) = (bounce.size(count)?, bounce.size(bytes)?);
        } => calls(&mut state.wasi, count, bytes);
        fn environ_sizes_get(count: u64, bytes: u64) {
            let (count, bytes) = (bounce.size(count)?, bounce.size(bytes)?);
        } => calls(&mut state.wasi, count, bytes);
        fn args_get(list: u64, text: u64) {
            let sizes = measure(&mut state.wasi, calls::args_sizes_get)?;
            let [list, text] = bounce.strings(list, text, sizes)?;
        } => calls(&mut state.wasi, list, text);
        fn environ_get(list: u64, text: u64) {
            let sizes = measure(&mut state.wasi, calls::environ_sizes_get)?;
            let [list, text] = bounce.strings(list, text, sizes)?;
        } => calls(&mut state.wasi, list, text);
        fn clock_res_get(clock: i32, time: u64) {
            let time = bounce.output(time, TIME_BYTES)?;
        } => clocks(state, clock, time);
        fn clock_time_get(clock: i32, precision: i64, time: u64) {
            let time = bounce.output(time, TIME_BYTES)?;
        } => clocks(state, clock, precision, time);
        fn poll_oneoff(wanted: u64, events: u64, count: u64, happened: u64) {
            let wanted = bounce.input(wanted, count.saturating_mul(SUBSCRIPTION_BYTES))?;
            let (events, happened) = (bounce.output(events, count * EVENT_BYTES)?, bounce.size(happened)?);
        } => calls(&mut state.wasi, wanted, events, count as i32, happened).await;
        fn proc_raise(signal: i32) {} => calls(&mut state.wasi, signal);
        fn sched_yield() {} => calls(&mut state.wasi);
    }
    // It has no other pointer, so its buffer can be the whole of the narrow memory.
    linker.func_wrap(
        MODULE,
        "random_get",
        |mut caller: wasmtime::Caller<'_, State>, at, length| {
            let (guest, state) = enter(&mut caller)?;
            let buffer = Bounce::new(guest, state.host.guard_bytes).range(at, length)?;
            let memory = &mut GuestMemory::Unshared(&mut guest[buffer]);
            calls::random_get(&mut state.wasi, memory, 0, length.try_into()?)
        },
    )?;
    Ok(())
}

fn define_for_files(linker: &mut Linker<State>) -> Result<()> {
    widen! { linker, |state, bounce|
        fn fd_read(file: i32, pieces: u64, count: u64, read: u64) {
            let [piece, read] = bounce.scatter(pieces, count, read)?;
        } => calls(&mut state.wasi, file, piece, 1, read).await;
        fn fd_pread(file: i32, pieces: u64, count: u64, offset: i64, read: u64) {
            let [piece, read] = bounce.scatter(pieces, count, read)?;
        } => calls(&mut state.wasi, file, piece, 1, offset, read).await;
        fn fd_write(file: i32, pieces: u64, count: u64, written: u64) {
            let (piece, written) = (bounce.gather(pieces, count)?, bounce.size(written)?);
        } => budgeted(state, file, piece, 1, written).await;
        fn fd_pwrite(file: i32, pieces: u64, count: u64, offset: i64, written: u64) {
            let (piece, written) = (bounce.gather(pieces, count)?, bounce.size(written)?);
        } => budgeted(state, file, piece, 1, offset, written).await;
        fn fd_seek(file: i32, offset: i64, whence: i32, position: u64) {
            let position = bounce.output(position, 8)?;
        } => budgeted(state, file, offset, whence, position).await;
        fn fd_tell(file: i32, position: u64) {
            let position = bounce.output(position, 8)?;
        } => calls(&mut state.wasi, file, position);
        fn fd_fdstat_get(file: i32, status: u64) {
            let status = bounce.output(status, FDSTAT_BYTES)?;
        } => calls(&mut state.wasi, file, status).await;
        fn fd_filestat_get(file: i32, status: u64) {
            let status = bounce.output(status, FILESTAT_BYTES)?;
        } => calls(&mut state.wasi, file, status).await;
        fn fd_prestat_get(file: i32, grant: u64) {
            let grant = bounce.tagged_size(grant)?;
        } => calls(&mut state.wasi, file, grant);
        fn fd_prestat_dir_name(file: i32, name: u64, length: u64) {
            let name = bounce.output(name, length)?;
        } => calls(&mut state.wasi, file, name, length as i32);
        fn fd_readdir(file: i32, entries: u64, capacity: u64, cookie: i64, filled: u64) {
            let [entries, capacity, filled] = bounce.buffer(entries, capacity, filled)?;
        } => calls(&mut state.wasi, file, entries, capacity, cookie, filled).await;
        fn fd_close(file: i32) {} => calls(&mut state.wasi, file).await;
        fn fd_renumber(old: i32, new: i32) {} => budgeted(state, old, new).await;
        fn fd_advise(file: i32, offset: i64, length: i64, advice: i32) {}
            => calls(&mut state.wasi, file, offset, length, advice).await;
        fn fd_allocate(file: i32, offset: i64, length: i64) {} => calls(&mut state.wasi, file, offset, length);
        fn fd_fdstat_set_rights(file: i32, rights: i64, inherited: i64) {}
            => calls(&mut state.wasi, file, rights, inherited);
        fn fd_filestat_set_times(file: i32, read: i64, changed: i64, which: i32) {}
            => calls(&mut state.wasi, file, read, changed, which).await;
        fn fd_sync(file: i32) {} => calls(&mut state.wasi, file).await;
        fn fd_datasync(file: i32) {} => calls(&mut state.wasi, file).await;
        fn fd_fdstat_set_flags(file: i32, flags: i32) {} => calls(&mut state.wasi, file, flags);
        fn fd_filestat_set_size(file: i32, size: i64) {} => budgeted(state, file, size).await;
    }
    Ok(())
}

fn define_for_paths(linker: &mut Linker<State>) -> Result<()> {
    widen! { linker, |state, bounce|
        fn path_open(
            folder: i32, lookup: i32, path: u64, length: u64, flags: i32, rights: i64,
            inherited: i64, modes: i32, opened: u64
        ) {
            let (path, opened) = (bounce.input(path, length)?, bounce.output(opened, 4)?);
        } => budgeted(state, folder, lookup, path, length as i32, flags, rights, inherited, modes, opened).await;
        fn path_filestat_get(folder: i32, lookup: i32, path: u64, length: u64, status: u64) {
            let (path, status) = (bounce.input(path, length)?, bounce.output(status, FILESTAT_BYTES)?);
        } => calls(&mut state.wasi, folder, lookup, path, length as i32, status).await;
        fn path_create_directory(folder: i32, path: u64, length: u64) {
            let path = bounce.input(path, length)?;
        } => budgeted(state, folder, path, length as i32).await;
        fn path_remove_directory(folder: i32, path: u64, length: u64) {
            let path = bounce.input(path, length)?;
        } => calls(&mut state.wasi, folder, path, length as i32).await;
        fn path_unlink_file(folder: i32, path: u64, length: u64) {
            let path = bounce.input(path, length)?;
        } => calls(&mut state.wasi, folder, path, length as i32).await;
        fn path_rename(from: i32, old: u64, old_length: u64, to: i32, new: u64, length: u64) {
            let (old, new) = (bounce.input(old, old_length)?, bounce.input(new, length)?);
        } => budgeted(state, from, old, old_length as i32, to, new, length as i32).await;
        fn path_filestat_set_times(
            folder: i32, lookup: i32, path: u64, length: u64, read: i64, changed: i64, which: i32
        ) {
            let path = bounce.input(path, length)?;
        } => calls(&mut state.wasi, folder, lookup, path, length as i32, read, changed, which).await;
        fn path_link(from: i32, lookup: i32, old: u64, old_length: u64, to: i32, new: u64, length: u64) {
            let (old, new) = (bounce.input(old, old_length)?, bounce.input(new, length)?);
        } => budgeted(state, from, lookup, old, old_length as i32, to, new, length as i32).await;
        fn path_symlink(old: u64, old_length: u64, folder: i32, new: u64, length: u64) {
            let (old, new) = (bounce.input(old, old_length)?, bounce.input(new, length)?);
        } => budgeted(state, old, old_length as i32, folder, new, length as i32).await;
        fn path_readlink(folder: i32, path: u64, length: u64, target: u64, capacity: u64, filled: u64) {
            let path = bounce.input(path, length)?;
            let [target, capacity, filled] = bounce.buffer(target, capacity, filled)?;
        } => paths(state, folder, path, length as i32, target, capacity, filled).await;
    }
    Ok(())
}
