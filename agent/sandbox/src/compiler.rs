//! Turns a module into native code. Cranelift cannot be cancelled, so it runs in a child process.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use offhost_device::children;
use rustix::fs::MemfdFlags;
use rustix::process::Resource;
use sha2::{Digest, Sha256};
use wasmtime::{Config, Engine, ExternType, InstancePre, Linker, Module};

use crate::cache::Cache;
use crate::contents::Width;
use crate::host::{self, State};
use crate::{Stop, contents};

/// The first argument with which the agent's binary must call [`serve`].
pub const ROLE: &str = "compiler-process";

/// The most bytes in a module, with the images that it holds.
pub const MAX_MODULE_BYTES: u64 = 512 << 20;
const MAX_COMPILE_TIME: Duration = Duration::from_secs(120);
const MAX_COMPILE_MEMORY: u64 = 4 << 30;

/// As much native stack as a Linux program gets, and room for host calls on top of it.
const WASM_STACK_BYTES: usize = 8 << 20;
const HOST_STACK_BYTES: usize = 2 << 20;

/// The most memory of a wasm64 guest. It is reserved at once, so that it never moves and each
/// access is checked against a constant.
const WASM64_MEMORY_BYTES: u64 = 256 << 30;

/// A compiled module whose imports all resolve. It can run any number of times, at once too.
#[derive(Clone)]
pub struct Guest(pub(crate) InstancePre<State>);

impl Guest {
    /// The memory that it starts with.
    pub fn initial_memory_bytes(&self) -> u64 {
        let pages = self.0.module().resources_required().max_initial_memory_size;
        pages.unwrap_or(0).saturating_mul(64 << 10)
    }
}

/// Compiles guests, or finds them in its cache.
pub struct Compiler {
    /// For each `Width`, made when it is first needed.
    linkers: [OnceLock<Linker<State>>; 2],
    cache: Option<Cache>,
}

impl Compiler {
    /// A cache folder that cannot be used only costs time, and a warning.
    pub fn new(cache: Option<PathBuf>) -> Self {
        let cache = cache.and_then(|folder| {
            let warn = |error: &_| tracing::warn!("no modules are cached in {folder:?}: {error}");
            Cache::open(folder.clone()).inspect_err(warn).ok()
        });
        Self { linkers: Default::default(), cache }
    }

    /// Compiles and links a module.
    pub fn compile(&self, wasm: &[u8], stop: &Stop) -> Result<Guest> {
        contents::check_header(wasm)?;
        let linker = self.linker(Width::of(wasm))?;
        let key = key(linker.engine(), wasm);
        let cached = self.cache.as_ref().and_then(|cache| cache.get(&key));
        let module = match cached.and_then(|file| load(linker.engine(), file).ok()) {
            Some(module) => module,
            None => {
                let compiled = compile_in_child(wasm, stop)?;
                if let Some(Err(error)) =
                    self.cache.as_ref().map(|cache| cache.put(&key, &compiled))
                {
                    tracing::warn!("the compiled module is not cached: {error}");
                }
                load(linker.engine(), compiled)?
            }
        };
        link(linker, &module)
    }

    fn linker(&self, width: Width) -> Result<&Linker<State>> {
        let slot = &self.linkers[width as usize];
        if let Some(linker) = slot.get() {
            return Ok(linker);
        }
        let linker = host::linker(&engine(width)?, width)?;
        Ok(slot.get_or_init(|| linker))
    }
}

fn key(engine: &Engine, wasm: &[u8]) -> String {
    let mut settings = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    format!("{}-{:016x}.cwasm", hex::encode(Sha256::digest(wasm)), settings.finish())
}

#[allow(unsafe_code)]
fn load(engine: &Engine, compiled: File) -> Result<Module> {
    // SAFETY: the file is what `precompile_module` made, fresh from the child or from a folder
    // that only this user can write. Files there are replaced, and never changed in place.
    Ok(unsafe { Module::deserialize_open_file(engine, compiled) }?)
}

fn link(linker: &Linker<State>, module: &Module) -> Result<Guest> {
    let takes_nothing = |f: &wasmtime::FuncType| f.params().len() + f.results().len() == 0;
    ensure!(
        matches!(module.get_export("_start"), Some(ExternType::Func(f)) if takes_nothing(&f)),
        "the module exports no function `_start`; build it as a WASI command"
    );
    let linked = linker.instantiate_pre(module).map_err(anyhow::Error::from);
    Ok(Guest(linked.context("the module needs more than WASI preview 1 and `offhost_v1`")?))
}

fn engine(width: Width) -> Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(WASM_STACK_BYTES);
    config.async_stack_size(WASM_STACK_BYTES + HOST_STACK_BYTES);
    // C++ needs exceptions. Nothing that guests are written in needs collected objects.
    config.wasm_exceptions(true).wasm_gc(false);
    // Its default is read from the user's environment, which must change nothing.
    config.wasm_backtrace_details(wasmtime::WasmBacktraceDetails::Disable);
    if width == Width::Wasm64 {
        config.memory_reservation(WASM64_MEMORY_BYTES).memory_may_move(false);
        config.wasm_multi_memory(false);
    }
    Ok(Engine::new(&config)?)
}

fn compile_in_child(wasm: &[u8], stop: &Stop) -> Result<File> {
    let file = |name| rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC).map(File::from);
    let (mut input, output, mut messages) = (file("wasm")?, file("compiled")?, file("messages")?);
    input.write_all(wasm)?;
    input.rewind()?;

    let mut command = children::command(ROLE);
    command.stdin(input).stdout(output.try_clone()?).stderr(messages.try_clone()?);
    let mut child = children::spawn(command).context("cannot start the compiler")?;
    let status = supervise(&mut child, stop).inspect_err(|_| {
        let _ = child.kill().and_then(|()| child.wait());
    })?;
    if status.success() {
        return Ok(output);
    }
    messages.rewind()?;
    let message = io::read_to_string(messages).unwrap_or_default();
    match status.code() {
        Some(_) => bail!("the module is not valid: {:.2000}", message.trim()),
        None => bail!("the compiler died ({status}); it may use {}", ByteSize(MAX_COMPILE_MEMORY)),
    }
}

fn supervise(child: &mut Child, stop: &Stop) -> Result<ExitStatus> {
    let start = Instant::now();
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        ensure!(!stop.is_requested(), "cancelled while compiling");
        let limit = humantime::format_duration(MAX_COMPILE_TIME);
        ensure!(start.elapsed() < MAX_COMPILE_TIME, "the module takes over {limit} to compile");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Compiles standard input to standard output, for the agent whose process id is `parent`.
pub fn serve(parent: u32) -> ! {
    let compile = || {
        children::bind_to_parent(parent)?;
        children::limit(Resource::Data, MAX_COMPILE_MEMORY)?;
        let mut wasm = Vec::new();
        io::stdin().read_to_end(&mut wasm)?;
        io::stdout().write_all(&engine(Width::of(&wasm))?.precompile_module(&wasm)?)?;
        anyhow::Ok(io::stdout().flush()?)
    };
    let failure = compile().err().inspect(|error| eprintln!("{}", error.root_cause()));
    std::process::exit(failure.is_some().into())
}
