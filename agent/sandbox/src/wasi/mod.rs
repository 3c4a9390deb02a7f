//! WASI preview 1: wasmtime's own, with a budget on what a guest does to files.

mod bounce;
mod budget;
mod clocks;
mod grants;
mod wide;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
pub use budget::FileBudget;
pub use grants::Grants;
use wasmtime::{AsContextMut, Caller, Extern, Linker};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p1::wasi_snapshot_preview1::WasiSnapshotPreview1;
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder};

use crate::contents::Width;
use crate::host::State;
use crate::output::{GuestStream, Output};
use crate::{RunSpec, Stdin, Stream};

const MODULE: &str = "wasi_snapshot_preview1";

pub fn define(linker: &mut Linker<State>, width: Width) -> wasmtime::Result<()> {
    linker.allow_shadowing(true);
    match width {
        Width::Wasm32 => {
            wasmtime_wasi::p1::add_to_linker_async(linker, |state: &mut State| &mut state.wasi)?;
            budget::define(linker)?;
            clocks::define(linker)?;
            grants::define(linker)?;
        }
        Width::Wasm64 => wide::define(linker)?,
    }
    // wasmtime-wasi makes a trap of any status above 125, and so of C's `exit(-1)`.
    let exit = |status: i32| wasmtime::Result::<()>::Err(I32Exit(status).into());
    linker.func_wrap(MODULE, "proc_exit", exit).map(drop)
}

/// The guest's memory and the run's state, made ready for one of wasmtime's calls.
fn enter<'a>(caller: &'a mut Caller<'_, State>) -> wasmtime::Result<(&'a mut [u8], &'a mut State)> {
    let fuel = caller.as_context_mut().hostcall_fuel();
    let memory = caller.get_export("memory").and_then(Extern::into_memory);
    let memory = memory.ok_or_else(|| wasmtime::format_err!("the module exports no `memory`"))?;
    let (bytes, state) = memory.data_and_store_mut(caller);
    state.wasi.set_hostcall_fuel(fuel);
    Ok((bytes, state))
}

pub fn context(spec: &RunSpec, stdin: &Stdin, output: &Arc<Output>) -> Result<WasiP1Ctx> {
    let mut wasi = WasiCtxBuilder::new();
    stdin.connect(&mut wasi).context("cannot open stdin")?;
    wasi.args(&spec.arguments).envs(&spec.environment);
    wasi.stdout(GuestStream(Arc::clone(output), Stream::Out));
    wasi.stderr(GuestStream(Arc::clone(output), Stream::Err));
    for (index, folder) in spec.folders.iter().enumerate() {
        let is_repeat = spec.folders[..index].iter().any(|earlier| earlier.guest == folder.guest);
        ensure!(!is_repeat, "two folders are granted as {:?}", folder.guest);
        let access = if folder.read_only { FsPerms::ReadOnly } else { FsPerms::ReadWrite };
        wasi.preopened_dir(&folder.host, &folder.guest, access)
            .map_err(|error| anyhow!("{}", error.root_cause()))
            .with_context(|| format!("cannot grant the folder {:?}", folder.host))?;
    }
    Ok(wasi.build_p1())
}
