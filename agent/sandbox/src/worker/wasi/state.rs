//! What WASI keeps for one thread, and what it shares among all.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use offhost_api::Stream;
use offhost_api::worker::{Job, StdinKind};
use offhost_core::Seat;
use wasmtime_wasi::cli::InputFile;
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p1::wasi_snapshot_preview1::WasiSnapshotPreview1;
use wasmtime_wasi::{FsPerms, HostMonotonicClock, WasiCtxBuilder};

use super::budget::FileBudget;
use crate::module::Width;
use crate::worker::output::{GuestStream, Output};

/// The descriptor of the first granted folder. The others follow it.
const FIRST_FOLDER: i32 = 3;
/// The most bytes that wasmtime may copy out of a guest in one call. It is wasmtime's own default.
const CALL_BYTES: usize = 128 << 20;

/// The descriptors, and all else that a guest's threads take turns with.
pub struct Files {
    pub wasi: WasiP1Ctx,
    pub budget: Option<FileBudget>,
    /// The descriptor of the machine's own root, if that is granted.
    pub machine_root: Option<i32>,
    /// Whether descriptor 0 still is a standard input whose reads may block.
    pub has_blocking_stdin: bool,
}

pub struct Wasi {
    files: Seat<Files>,
    /// A context for the calls that may block or are frequent, so that those need no lock.
    own: Option<Box<WasiP1Ctx>>,
    clock: Clock,
}

/// All contexts measure from the same moment.
#[derive(Clone, Copy)]
struct Clock(Instant);

impl HostMonotonicClock for Clock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.0.elapsed().as_nanos() as u64
    }
}

impl Wasi {
    pub fn new(
        job: &Job,
        width: Width,
        folders: Vec<OwnedFd>,
        stdin: Option<OwnedFd>,
        output: &Arc<Output>,
        budget: Option<FileBudget>,
    ) -> Result<Self> {
        let (mut wasi, clock) = (WasiCtxBuilder::new(), Clock(Instant::now()));
        if let Some((kind, file)) = job.stdin.zip(stdin) {
            rustix::stdio::dup2_stdin(&file)?;
            match kind {
                StdinKind::File => wasi.stdin(InputFile::new(file.into())),
                StdinKind::Stream => wasi.inherit_stdin(),
            };
        }
        wasi.args(&job.arguments).envs(&job.environment).monotonic_clock(clock);
        wasi.stdout(GuestStream(Arc::clone(output), Stream::Stdout));
        wasi.stderr(GuestStream(Arc::clone(output), Stream::Stderr));
        // Handing each file operation to another thread costs ten times the operation. One that
        // blocks, as on a named pipe, ends when the agent kills the worker. With this setting a stop
        // cannot end a sleep either, and only wasm64 has its sleeps in another context.
        wasi.allow_blocking_current_thread(width == Width::Wasm64);
        for (grant, folder) in job.folders.iter().zip(folders) {
            let access = if grant.read_only { FsPerms::ReadOnly } else { FsPerms::ReadWrite };
            // wasmtime only takes a path.
            wasi.preopened_dir(
                format!("/proc/self/fd/{}", folder.as_raw_fd()),
                &grant.guest,
                access,
            )
            .map_err(|error| anyhow!("{}", error.root_cause()))
            .with_context(|| format!("cannot grant the folder {:?}", grant.guest))?;
        }
        let root = job.folders.iter().position(|folder| folder.is_machine_root);
        let files = Files {
            wasi: wasi.build_p1(),
            budget,
            machine_root: root.map(|index| FIRST_FOLDER + index as i32),
            has_blocking_stdin: matches!(job.stdin, Some(StdinKind::Stream)),
        };
        Ok(Self { files: Seat::new(files), own: None, clock })
    }

    /// The same for a thread that is about to start.
    pub fn another(&mut self) -> Self {
        let files = self.files.another();
        self.leave();
        Self { files, own: None, clock: self.clock }
    }

    /// Takes the lock, which is then held until [`Self::leave`].
    pub fn files(&mut self) -> &mut Files {
        let files = self.files.lock();
        files.wasi.set_hostcall_fuel(CALL_BYTES);
        files
    }

    pub fn shared(&mut self) -> &mut WasiP1Ctx {
        &mut self.files().wasi
    }

    /// A context with the clocks and a blocking standard input, and with no other descriptor that
    /// may be used.
    pub fn unshared(&mut self) -> &mut WasiP1Ctx {
        if self.files.is_alone() { self.shared() } else { self.own() }
    }

    /// The same, in which a stop can end a sleep.
    pub fn own(&mut self) -> &mut WasiP1Ctx {
        self.leave();
        let new = || WasiCtxBuilder::new().monotonic_clock(self.clock).inherit_stdin().build_p1();
        let wasi = self.own.get_or_insert_with(|| Box::new(new()));
        wasi.set_hostcall_fuel(CALL_BYTES);
        wasi
    }

    /// The context through which to read a descriptor.
    pub fn for_reading(&mut self, file: i32) -> &mut WasiP1Ctx {
        match file == 0 && self.files().has_blocking_stdin {
            true => self.unshared(),
            false => self.shared(),
        }
    }

    /// Call it before a descriptor is closed or replaced.
    pub fn forgetting(&mut self, descriptors: &[i32]) -> &mut Files {
        let files = self.files();
        files.has_blocking_stdin &= !descriptors.contains(&0);
        files
    }

    /// Ends a call.
    pub fn leave(&mut self) {
        self.files.leave();
    }
}
