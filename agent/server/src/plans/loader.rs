//! Compiles the modules of plans, each once.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use offhost_api::JailPolicy;
use offhost_sandbox::{Compiler, Facts, Guest, Stop};

use super::Plan;
use super::compilers::Compilers;
use crate::storage::Layout;

const CHECK_STOP_EVERY: Duration = Duration::from_millis(50);

pub struct Loader {
    layout: Arc<Layout>,
    compiler: Compiler,
    compilers: Compilers,
}

impl Loader {
    pub fn new(layout: Arc<Layout>, jail: JailPolicy) -> Self {
        let compiler = Compiler::new(Some(layout.compiled()), jail);
        Self { layout, compiler, compilers: Compilers::default() }
    }

    pub fn guest<'a>(&self, plan: &'a Plan, stop: &Stop) -> Result<&'a Guest> {
        let _compiling = loop {
            match plan.compiling.try_lock_for(CHECK_STOP_EVERY) {
                Some(lock) => break lock,
                None => ensure!(!stop.is_requested(), "cancelled while compiling"),
            }
        };
        if let Some(guest) = plan.guest.get() {
            return Ok(guest);
        }
        let _turn = self.compilers.await_turn(plan.deployment.owner(), stop)?;
        let guest = self.compiler.compile(&self.read_module(plan)?, stop)?;
        Ok(plan.guest.get_or_init(|| guest))
    }

    /// A module that cannot be read has none, and its run reports the real error.
    pub fn facts(&self, plan: &Plan) -> Option<Arc<Facts>> {
        let facts = plan.facts.get_or_init(|| {
            let describe = || self.compiler.describe(&self.read_module(plan).ok()?).ok();
            plan.guest.get().map(|guest| guest.facts.clone()).or_else(describe).map(Arc::new)
        });
        facts.clone()
    }

    fn read_module(&self, plan: &Plan) -> Result<Vec<u8>> {
        Ok(std::fs::read(self.layout.blob(&plan.definition().module))?)
    }
}
