//! Loads a compiled module, and links it to WASI and the host functions.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use wasmtime::{Engine, ExternType, InstancePre, Linker, Module};

use super::state::State;
use super::{host, wasi};
use crate::engine::engine;
use crate::module::{Facts, Layout, Width};
use crate::stacks::CallStack;

pub struct LoadedGuest {
    pub linked: InstancePre<State>,
    pub layout: Layout,
    pub call_stack: CallStack,
}

impl LoadedGuest {
    pub fn load(compiled: File, memory_limit: u64) -> Result<Self> {
        let layout = Facts::read_from(&compiled)?.layout;
        let call_stack = CallStack::new(layout.stack_bytes, memory_limit);
        let module = deserialize(&engine(layout.width, call_stack)?, compiled);
        let module =
            module.context("the compiled module is damaged; remove it from offhost's cache")?;
        Ok(Self { linked: link(&module, layout.width)?, layout, call_stack })
    }
}

#[allow(unsafe_code)]
fn deserialize(engine: &Engine, compiled: File) -> Result<Module> {
    // SAFETY: the file is what `Module::serialize` made, and it is sealed or lies in a folder where
    // files are never changed in place. If a compiler process has lied, the jail still holds.
    Ok(unsafe { Module::deserialize_open_file(engine, compiled) }?)
}

/// Resolves a module's imports, and checks that it is a WASI command.
pub fn link(module: &Module, width: Width) -> Result<InstancePre<State>> {
    let takes_nothing = |f: &wasmtime::FuncType| f.params().len() + f.results().len() == 0;
    ensure!(
        matches!(module.get_export("_start"), Some(ExternType::Func(f)) if takes_nothing(&f)),
        "the module exports no function `_start`; build it as a WASI command"
    );
    let mut linker = Linker::new(module.engine());
    host::define(&mut linker)?;
    wasi::define(&mut linker, width)?;
    let linked = linker.instantiate_pre(module).map_err(anyhow::Error::from);
    linked.context("the module needs more than WASI preview 1 and `offhost_v1`")
}
