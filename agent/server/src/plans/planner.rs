//! Compiles plans, and starts their workers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use offhost_sandbox::{Compiler, Guest, Stop, Worker};

use super::Plan;
use super::compilers::Compilers;
use super::spares::Spares;
use crate::Settings;
use crate::machine::Machine;
use crate::storage::Storage;

const CHECK_STOP_EVERY: Duration = Duration::from_millis(50);

pub struct Planner {
    pub(super) settings: Arc<Settings>,
    pub(super) storage: Arc<Storage>,
    pub(super) machine: Arc<Machine>,
    pub(super) compiler: Compiler,
    compilers: Compilers,
    pub spares: Spares,
}

impl Planner {
    pub fn new(
        settings: Arc<Settings>,
        storage: Arc<Storage>,
        machine: Arc<Machine>,
    ) -> Result<Self> {
        let compiler = Compiler::new(Some(storage.layout.compiled()), settings.jail);
        let spares = Spares::start(settings.warm, settings.jail)?;
        Ok(Self { settings, storage, machine, compiler, compilers: Compilers::default(), spares })
    }

    /// A worker for one run of a plan.
    pub fn worker(&self, plan: &Arc<Plan>, stop: &Stop) -> Result<Worker> {
        let (guest, memory) = (self.guest(plan, stop)?, plan.definition().limits.memory.0);
        let start = || Worker::start(guest, Some(memory), self.settings.jail);
        self.spares.take(plan).map_or_else(start, Ok).context("cannot start a worker")
    }

    pub(super) fn guest<'a>(&self, plan: &'a Plan, stop: &Stop) -> Result<&'a Guest> {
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

    pub(super) fn read_module(&self, plan: &Plan) -> Result<Vec<u8>> {
        Ok(std::fs::read(self.storage.layout.blob(&plan.definition().module))?)
    }
}
