//! Turns a module into native code. Cranelift cannot be cancelled, so it runs in a child process.

use std::collections::hash_map::{Entry, HashMap};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use offhost_device::children;
use parking_lot::Mutex;
use rustix::fs::MemfdFlags;
use rustix::process::Resource;
use sha2::{Digest, Sha256};
use wasmtime::{Config, Engine, ExternType, InstancePre, Linker, Module};

use crate::cache::Cache;
use crate::contents::{Layout, Width};
use crate::host::{self, State};
use crate::stacks::CallStack;
use crate::{Stop, contents, null_guard};

/// The first argument with which the agent's binary must call [`serve`].
pub const ROLE: &str = "compiler-process";

/// The most bytes in a module, with the images that it holds.
pub const MAX_MODULE_BYTES: u64 = 512 << 20;
const MAX_COMPILE_TIME: Duration = Duration::from_secs(120);
const MAX_COMPILE_MEMORY: u64 = 4 << 30;

/// The room for host calls, on top of the native stack that a guest may fill.
const HOST_STACK_BYTES: usize = 2 << 20;

/// The most memory of a wasm64 guest. It is reserved at once, so that it never moves and each
/// access is checked against a constant.
const WASM64_MEMORY_BYTES: u64 = 256 << 30;
/// The most that the heap of a guest's exceptions can grow to. Its growth is charged as memory.
const EXCEPTION_HEAP_BYTES: u64 = 4 << 30;

/// A compiled module whose imports all resolve. It can run any number of times, at once too.
#[derive(Clone)]
pub struct Guest {
    pub(crate) linked: InstancePre<State>,
    pub(crate) layout: Layout,
    pub(crate) call_stack: CallStack,
}

impl Guest {
    /// The memory that it starts with.
    pub fn initial_memory_bytes(&self) -> u64 {
        let pages = self.linked.module().resources_required().max_initial_memory_size;
        pages.unwrap_or(0).saturating_mul(64 << 10)
    }
}

/// A width, and the bytes of native stack. Only the first bears on the compiled code.
type EngineKind = (Width, usize);

/// Compiles guests, or finds them in its cache.
pub struct Compiler {
    /// Each is made when it is first needed.
    linkers: Mutex<HashMap<EngineKind, Arc<Linker<State>>>>,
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

    /// Compiles and links a module, for runs with this [`Limits::memory_bytes`](crate::Limits).
    pub fn compile(&self, file: &[u8], memory_limit: Option<u64>, stop: &Stop) -> Result<Guest> {
        let wasm = contents::module_in(file)?;
        let layout = Layout::of(wasm);
        let call_stack = layout.stack_bytes.map_or(CallStack::DEFAULT, |bytes| {
            let limit = memory_limit.unwrap_or_else(offhost_device::machine_memory);
            CallStack::for_guest_stack(bytes, limit)
        });
        let linker = self.linker((layout.width, call_stack.bytes))?;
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
        Ok(Guest { linked: link(&linker, &module)?, layout, call_stack })
    }

    fn linker(&self, kind @ (width, _): EngineKind) -> Result<Arc<Linker<State>>> {
        Ok(match self.linkers.lock().entry(kind) {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(slot) => {
                Arc::clone(slot.insert(Arc::new(host::linker(&engine(kind)?, width)?)))
            }
        })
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

fn link(linker: &Linker<State>, module: &Module) -> Result<InstancePre<State>> {
    let takes_nothing = |f: &wasmtime::FuncType| f.params().len() + f.results().len() == 0;
    ensure!(
        matches!(module.get_export("_start"), Some(ExternType::Func(f)) if takes_nothing(&f)),
        "the module exports no function `_start`; build it as a WASI command"
    );
    let linked = linker.instantiate_pre(module).map_err(anyhow::Error::from);
    linked.context("the module needs more than WASI preview 1 and `offhost_v1`")
}

fn engine((width, stack_bytes): EngineKind) -> Result<Engine> {
    null_guard::install_handler();
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(stack_bytes);
    config.async_stack_size(stack_bytes + HOST_STACK_BYTES);
    // C++ needs exceptions. Nothing that guests are written in needs collected objects.
    config.wasm_exceptions(true).wasm_gc(false).gc_heap_reservation(EXCEPTION_HEAP_BYTES);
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
        let engine = engine((Layout::of(&wasm).width, CallStack::DEFAULT.bytes))?;
        io::stdout().write_all(&engine.precompile_module(&wasm)?)?;
        anyhow::Ok(io::stdout().flush()?)
    };
    let failure = compile().err().inspect(|error| eprintln!("{}", error.root_cause()));
    std::process::exit(failure.is_some().into())
}
