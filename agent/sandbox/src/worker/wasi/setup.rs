//! Gives a guest its WASI functions, and the context that they work on.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use offhost_api::Stream;
use offhost_api::worker::{Job, StdinKind};
use wasmtime::Linker;
use wasmtime_wasi::cli::InputFile;
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder};

use super::entry::MODULE;
use super::{budgeted, clocks, paths, transfers, wide};
use crate::module::Width;
use crate::worker::output::{GuestStream, Output};
use crate::worker::state::State;

pub fn define(linker: &mut Linker<State>, width: Width) -> wasmtime::Result<()> {
    linker.allow_shadowing(true);
    match width {
        Width::Wasm32 => {
            wasmtime_wasi::p1::add_to_linker_async(linker, |state: &mut State| &mut state.wasi)?;
            budgeted::define(linker)?;
            transfers::define(linker)?;
            clocks::define(linker)?;
            paths::define(linker)?;
        }
        Width::Wasm64 => wide::define(linker)?,
    }
    // wasmtime-wasi makes a trap of any status above 125, and so of C's `exit(-1)`.
    let exit = |status: i32| wasmtime::Result::<()>::Err(I32Exit(status).into());
    linker.func_wrap(MODULE, "proc_exit", exit).map(drop)
}

pub fn context(
    job: &Job,
    folders: Vec<OwnedFd>,
    stdin: Option<OwnedFd>,
    output: &Arc<Output>,
) -> Result<WasiP1Ctx> {
    let mut wasi = WasiCtxBuilder::new();
    if let Some((kind, file)) = job.stdin.zip(stdin) {
        rustix::stdio::dup2_stdin(&file)?;
        match kind {
            StdinKind::File => wasi.stdin(InputFile::new(file.into())),
            StdinKind::Stream => wasi.inherit_stdin(),
        };
    }
    wasi.args(&job.arguments).envs(&job.environment);
    wasi.stdout(GuestStream(Arc::clone(output), Stream::Stdout));
    wasi.stderr(GuestStream(Arc::clone(output), Stream::Stderr));
    for (grant, folder) in job.folders.iter().zip(folders) {
        let access = if grant.read_only { FsPerms::ReadOnly } else { FsPerms::ReadWrite };
        // wasmtime only takes a path.
        wasi.preopened_dir(format!("/proc/self/fd/{}", folder.as_raw_fd()), &grant.guest, access)
            .map_err(|error| anyhow!("{}", error.root_cause()))
            .with_context(|| format!("cannot grant the folder {:?}", grant.guest))?;
    }
    Ok(wasi.build_p1())
}
