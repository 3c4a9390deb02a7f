//! WASI preview 1 for wasm64, as Emscripten declares it: every pointer and size has 64 bits.
//! Each call goes through a [`Bounce`] to the one that a 32-bit guest would make. A guest has
//! no sockets, so their calls are left out.

use wasmtime::{Caller, Linker, Result};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p1::types::Eventtype;
use wasmtime_wasi::p1::wasi_snapshot_preview1 as calls;
use wiggle::GuestMemory;

use super::bounce::Bounce;
use super::entry::MODULE;
use super::{budgeted, clocks, paths};
use crate::worker::state::{State, enter};

const TIME_BYTES: u64 = 8;
const FDSTAT_BYTES: u64 = 24;
const FILESTAT_BYTES: u64 = 64;
const SUBSCRIPTION_BYTES: u64 = 48;
const EVENT_BYTES: u64 = 32;
/// Where a subscription says what it waits for.
const SUBSCRIPTION_TAG: usize = 8;
const RANDOM_PIECE_BYTES: usize = 64 << 10;

type Sizes = fn(&mut WasiP1Ctx, &mut GuestMemory<'_>, i32, i32) -> Result<i32>;

/// The number of some strings, and their bytes.
fn measure(wasi: &mut WasiP1Ctx, sizes: Sizes) -> Result<[u32; 2]> {
    let mut result = [0; 2];
    sizes(wasi, &mut GuestMemory::Unshared(bytemuck::bytes_of_mut(&mut result)), 0, 4)?;
    Ok(result)
}

fn are_all_clocks(subscriptions: &[u8]) -> bool {
    let mut each = subscriptions.chunks(SUBSCRIPTION_BYTES as usize);
    each.all(|subscription| subscription[SUBSCRIPTION_TAG] == Eventtype::Clock as u8)
}

/// Its buffer may be longer than a [`Bounce`] takes.
fn random_get(mut caller: Caller<'_, State>, address: u64, length: u64) -> Result<i32> {
    let (guest, _, wasi) = enter(&mut caller)?;
    for piece in
        guest.bytes.part(Bounce::new(guest).range(address, length)?).chunks(RANDOM_PIECE_BYTES)
    {
        let mut random = vec![0; piece.len()];
        let memory = &mut GuestMemory::Unshared(&mut random);
        match calls::random_get(wasi.unshared(), memory, 0, piece.len() as i32)? {
            0 => piece.write(&random),
            errno => return Ok(errno),
        }
    }
    Ok(0)
}

/// After each signature come the narrow arguments, and then the call that takes them.
macro_rules! widen {
    ($linker:ident, |$host:pat_param, $wasi:ident, $bounce:ident| $(
        fn $name:ident($($parameter:ident: $ty:ty),*) { $(let $narrow:pat = $value:expr;)* }
            => $module:ident($context:expr $(, $argument:expr)*) $(.$await:tt)?;
    )*) => {$(
        $linker.func_wrap_async(MODULE, stringify!($name), |mut caller, ($($parameter,)*): ($($ty,)*)| {
            #[allow(unused_variables, reason = "few calls need the host")]
            Box::new(async move {
                let (guest, $host, $wasi) = enter(&mut caller)?;
                let mut $bounce = Bounce::new(guest);
                $(let $narrow = $value;)*
                let errno = $module::$name($context, &mut $bounce.memory() $(, $argument)*)$(.$await)??;
                $wasi.leave();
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
    widen! { linker, |host, wasi, bounce|
        fn args_sizes_get(count: u64, bytes: u64) {
            let (count, bytes) = (bounce.size(count)?, bounce.size(bytes)?);
        } => calls(wasi.shared(), count, bytes);
        fn environ_sizes_get(count: u64, bytes: u64) {
            let (count, bytes) = (bounce.size(count)?, bounce.size(bytes)?);
        } => calls(wasi.shared(), count, bytes);
        fn args_get(list: u64, text: u64) {
            let sizes = measure(wasi.shared(), calls::args_sizes_get)?;
            let [list, text] = bounce.strings(list, text, sizes)?;
        } => calls(wasi.shared(), list, text);
        fn environ_get(list: u64, text: u64) {
            let sizes = measure(wasi.shared(), calls::environ_sizes_get)?;
            let [list, text] = bounce.strings(list, text, sizes)?;
        } => calls(wasi.shared(), list, text);
        fn clock_res_get(clock: i32, time: u64) {
            let time = bounce.output(time, TIME_BYTES)?;
        } => clocks(wasi, clock, time);
        fn clock_time_get(clock: i32, precision: i64, time: u64) {
            let time = bounce.output(time, TIME_BYTES)?;
        } => clocks((host, wasi), clock, precision, time);
        fn poll_oneoff(wanted: u64, events: u64, count: u64, happened: u64) {
            let wanted = bounce.input(wanted, count.saturating_mul(SUBSCRIPTION_BYTES))?;
            let (events, happened) = (bounce.output(events, count * EVENT_BYTES)?, bounce.size(happened)?);
            let is_sleep = are_all_clocks(bounce.copied(wanted, count * SUBSCRIPTION_BYTES));
        } => calls(if is_sleep { wasi.own() } else { wasi.shared() }, wanted, events, count as i32, happened).await;
        fn proc_raise(signal: i32) {} => calls(wasi.shared(), signal);
        fn sched_yield() {} => calls(wasi.unshared());
    }
    linker.func_wrap(MODULE, "random_get", random_get)?;
    Ok(())
}

fn define_for_files(linker: &mut Linker<State>) -> Result<()> {
    widen! { linker, |host, wasi, bounce|
        fn fd_read(file: i32, pieces: u64, count: u64, read: u64) {
            let [piece, read] = bounce.scatter(pieces, count, read)?;
        } => calls(wasi.for_reading(file), file, piece, 1, read).await;
        fn fd_pread(file: i32, pieces: u64, count: u64, offset: i64, read: u64) {
            let [piece, read] = bounce.scatter(pieces, count, read)?;
        } => calls(wasi.shared(), file, piece, 1, offset, read).await;
        fn fd_write(file: i32, pieces: u64, count: u64, written: u64) {
            let (piece, written) = (bounce.gather(pieces, count)?, bounce.size(written)?);
        } => budgeted(wasi.files(), file, piece, 1, written).await;
        fn fd_pwrite(file: i32, pieces: u64, count: u64, offset: i64, written: u64) {
            let (piece, written) = (bounce.gather(pieces, count)?, bounce.size(written)?);
        } => budgeted(wasi.files(), file, piece, 1, offset, written).await;
        fn fd_seek(file: i32, offset: i64, whence: i32, position: u64) {
            let position = bounce.output(position, 8)?;
        } => budgeted(wasi.files(), file, offset, whence, position).await;
        fn fd_tell(file: i32, position: u64) {
            let position = bounce.output(position, 8)?;
        } => calls(wasi.shared(), file, position);
        fn fd_fdstat_get(file: i32, status: u64) {
            let status = bounce.output(status, FDSTAT_BYTES)?;
        } => calls(wasi.shared(), file, status).await;
        fn fd_filestat_get(file: i32, status: u64) {
            let status = bounce.output(status, FILESTAT_BYTES)?;
        } => calls(wasi.shared(), file, status).await;
        fn fd_prestat_get(file: i32, grant: u64) {
            let grant = bounce.tagged_size(grant)?;
        } => calls(wasi.shared(), file, grant);
        fn fd_prestat_dir_name(file: i32, name: u64, length: u64) {
            let name = bounce.output(name, length)?;
        } => calls(wasi.shared(), file, name, length as i32);
        fn fd_readdir(file: i32, entries: u64, capacity: u64, cookie: i64, filled: u64) {
            let [entries, capacity, filled] = bounce.buffer(entries, capacity, filled)?;
        } => calls(wasi.shared(), file, entries, capacity, cookie, filled).await;
        fn fd_close(file: i32) {} => calls(&mut wasi.forgetting(&[file]).wasi, file).await;
        fn fd_renumber(old: i32, new: i32) {} => budgeted(wasi.forgetting(&[old, new]), old, new).await;
        fn fd_advise(file: i32, offset: i64, length: i64, advice: i32) {}
            => calls(wasi.shared(), file, offset, length, advice).await;
        fn fd_allocate(file: i32, offset: i64, length: i64) {} => calls(wasi.shared(), file, offset, length);
        fn fd_fdstat_set_rights(file: i32, rights: i64, inherited: i64) {}
            => calls(wasi.shared(), file, rights, inherited);
        fn fd_filestat_set_times(file: i32, read: i64, changed: i64, which: i32) {}
            => calls(wasi.shared(), file, read, changed, which).await;
        fn fd_sync(file: i32) {} => calls(wasi.shared(), file).await;
        fn fd_datasync(file: i32) {} => calls(wasi.shared(), file).await;
        fn fd_fdstat_set_flags(file: i32, flags: i32) {} => calls(wasi.shared(), file, flags);
        fn fd_filestat_set_size(file: i32, size: i64) {} => budgeted(wasi.files(), file, size).await;
    }
    Ok(())
}

fn define_for_paths(linker: &mut Linker<State>) -> Result<()> {
    widen! { linker, |host, wasi, bounce|
        fn path_open(
            folder: i32, lookup: i32, path: u64, length: u64, flags: i32, rights: i64,
            inherited: i64, modes: i32, opened: u64
        ) {
            let (path, opened) = (bounce.input(path, length)?, bounce.output(opened, 4)?);
        } => budgeted(wasi.files(), folder, lookup, path, length as i32, flags, rights, inherited, modes, opened).await;
        fn path_filestat_get(folder: i32, lookup: i32, path: u64, length: u64, status: u64) {
            let (path, status) = (bounce.input(path, length)?, bounce.output(status, FILESTAT_BYTES)?);
        } => calls(wasi.shared(), folder, lookup, path, length as i32, status).await;
        fn path_create_directory(folder: i32, path: u64, length: u64) {
            let path = bounce.input(path, length)?;
        } => budgeted(wasi.files(), folder, path, length as i32).await;
        fn path_remove_directory(folder: i32, path: u64, length: u64) {
            let path = bounce.input(path, length)?;
        } => calls(wasi.shared(), folder, path, length as i32).await;
        fn path_unlink_file(folder: i32, path: u64, length: u64) {
            let path = bounce.input(path, length)?;
        } => calls(wasi.shared(), folder, path, length as i32).await;
        fn path_rename(from: i32, old: u64, old_length: u64, to: i32, new: u64, length: u64) {
            let (old, new) = (bounce.input(old, old_length)?, bounce.input(new, length)?);
        } => budgeted(wasi.files(), from, old, old_length as i32, to, new, length as i32).await;
        fn path_filestat_set_times(
            folder: i32, lookup: i32, path: u64, length: u64, read: i64, changed: i64, which: i32
        ) {
            let path = bounce.input(path, length)?;
        } => calls(wasi.shared(), folder, lookup, path, length as i32, read, changed, which).await;
        fn path_link(from: i32, lookup: i32, old: u64, old_length: u64, to: i32, new: u64, length: u64) {
            let (old, new) = (bounce.input(old, old_length)?, bounce.input(new, length)?);
        } => budgeted(wasi.files(), from, lookup, old, old_length as i32, to, new, length as i32).await;
        fn path_symlink(old: u64, old_length: u64, folder: i32, new: u64, length: u64) {
            let (old, new) = (bounce.input(old, old_length)?, bounce.input(new, length)?);
        } => budgeted(wasi.files(), old, old_length as i32, folder, new, length as i32).await;
        fn path_readlink(folder: i32, path: u64, length: u64, target: u64, capacity: u64, filled: u64) {
            let path = bounce.input(path, length)?;
            let [target, capacity, filled] = bounce.buffer(target, capacity, filled)?;
        } => paths(wasi.files(), folder, path, length as i32, target, capacity, filled).await;
    }
    Ok(())
}
