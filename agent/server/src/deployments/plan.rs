//! A revision as runs use it, and the checks that it must pass.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::ensure;
use offhost_device::DeviceId;
use offhost_sandbox::compiler::MAX_MODULE_BYTES;
use offhost_sandbox::{Guest, Stop};
use parking_lot::Mutex;

use crate::admission::Load;
use crate::blobs::Claim;
use crate::model::{Definition, Name, Revision, Size};
use crate::runs::OWN_FOLDERS;
use crate::{Agent, Result, trees};

const MAX_DEVICES: usize = 16;
const MAX_FOLDERS: usize = 32;
const MAX_TEXT_BYTES: usize = 128 << 10;

pub struct Plan {
    pub deployment: Name,
    pub revision: Revision,
    guest: Mutex<Option<Guest>>,
    /// For each device, whether the module has an image for it.
    pub(super) suitability: OnceLock<Vec<(DeviceId, bool)>>,
}

impl Plan {
    pub fn new(deployment: Name, revision: Revision) -> Arc<Self> {
        Arc::new(Self {
            deployment,
            revision,
            guest: Mutex::default(),
            suitability: OnceLock::new(),
        })
    }

    pub fn definition(&self) -> &Definition {
        &self.revision.definition
    }

    /// The compiled module. After a restart, the first run to need it loads it.
    pub fn guest(&self, agent: &Agent, stop: &Stop) -> anyhow::Result<Guest> {
        let mut guest = loop {
            match self.guest.try_lock_for(Duration::from_millis(50)) {
                Some(guest) => break guest,
                None => ensure!(!stop.is_requested(), "cancelled while compiling"),
            }
        };
        if let Some(guest) = &*guest {
            return Ok(guest.clone());
        }
        let _turn = agent.deployments.compilers.await_turn(self.deployment.owner(), stop)?;
        let wasm = std::fs::read(agent.layout.blob(&self.definition().module))?;
        let memory_limit = Some(self.definition().limits.memory.0);
        Ok(guest.insert(agent.compiler.compile(&wasm, memory_limit, stop)?).clone())
    }
}

/// Arguments and variables reach the guest as C strings.
pub fn check_texts<'a>(field: &str, texts: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let mut total = 0;
    for text in texts {
        total += text.len() + 1;
        require!(!text.contains('\0'), at field, Invalid, "it holds a zero byte");
        require!(total <= MAX_TEXT_BYTES, at field, TooLarge, "it is over {}", Size(MAX_TEXT_BYTES as u64));
    }
    Ok(())
}

fn check_environment(environment: &BTreeMap<String, String>) -> Result<()> {
    let is_valid = |name: &String| !name.is_empty() && !name.contains('=');
    require!(environment.keys().all(is_valid), at "environment", Invalid, "a name is empty or holds `=`");
    check_texts("environment", environment.keys().chain(environment.values()))
}

impl Agent {
    /// Whether this agent can run a definition, as far as that shows without its module.
    pub fn check_definition(&self, definition: &Definition) -> Result<()> {
        let Definition { arguments, environment, limits, folders, .. } = definition;
        check_texts("arguments", arguments)?;
        check_environment(environment)?;
        let (longest, most) = (self.settings.max_timeout, self.settings.max_output);
        require!(limits.timeout <= longest, at "limits.timeout", Unusable, "the agent's --max-timeout is {longest}");
        let alone = self.settings.max_exclusive;
        require!(!definition.exclusive || limits.timeout <= alone, at "limits.timeout", Unusable, "the agent's --max-exclusive is {alone}");
        for (field, size) in [("limits.log", limits.log), ("limits.output", limits.output)] {
            require!(size <= most, at field, Unusable, "the agent's --max-output is {most}");
        }

        require!(folders.len() <= MAX_FOLDERS, at "folders", TooLarge, "there may be {MAX_FOLDERS}");
        let mut taken: HashSet<_> = OWN_FOLDERS.map(str::to_owned).into();
        for (index, grant) in folders.iter().enumerate() {
            let field = format!("folders[{index}]");
            let (folder, _) = self.roots.grant(grant).map_err(|problem| problem.at(&field))?;
            require!(taken.insert(folder.guest.trim_end_matches('/').to_owned()), at field, Invalid, "{:?} is taken", folder.guest);
        }
        self.check_devices(definition)
    }

    fn check_devices(&self, definition: &Definition) -> Result<()> {
        let (capacity, Definition { devices, limits, .. }) = (&self.admission.capacity, definition);
        require!((1..=MAX_DEVICES).contains(&devices.len()), at "devices", Invalid, "there may be from 1 to {MAX_DEVICES}");
        for (index, choice) in devices.iter().enumerate() {
            if !capacity.devices.iter().any(|device| choice.rank(device.id).is_some()) {
                let present: Vec<_> =
                    capacity.devices.iter().map(|device| device.id.to_string()).collect();
                let absent = self
                    .devices
                    .unavailable
                    .iter()
                    .map(|(family, why)| format!("; {family}: {why}"));
                let (present, absent) = (present.join(", "), absent.collect::<String>());
                let problem = problem!(
                    Unusable,
                    "the agent has no device `{choice}`, only {present}{absent}"
                );
                return Err(problem.at(format!("devices[{index}]")));
            }
        }
        let (memory, device_memory, total) =
            (limits.memory, limits.device_memory, Size(capacity.memory));
        require!(memory <= total, at "limits.memory", Unusable, "{memory} is more than the agent's --memory of {total}");
        require!(
            Load::none(capacity).place(capacity, &definition.need()).is_some(),
            at "limits.device_memory",
            Unusable,
            "{device_memory} does not fit on each of its devices; a GPU also holds a context for the run and for each of --warm, and the CPU shares the agent's --memory of {total} with the guest's {memory}"
        );
        Ok(())
    }

    /// Whether `owner` has uploaded all that a definition names.
    pub fn check_uploads(&self, owner: &Name, definition: &Definition) -> Result<()> {
        let length =
            self.uploaded(owner, &definition.module).map_err(|problem| problem.at("module"))?;
        require!(length <= MAX_MODULE_BYTES, at "module", TooLarge, "a module may have {}", Size(MAX_MODULE_BYTES));
        trees::check_paths("files", definition.files.keys(), &definition.empty_folders)?;
        let check =
            |digest| self.uploaded(owner, digest).map(drop).map_err(|problem| problem.at("files"));
        definition.files.values().try_for_each(check)
    }

    /// Compiles a plan's module and lays its files out. Gives the claim on all that it takes on disk.
    pub fn prepare(&self, plan: &Plan) -> Result<Claim> {
        let definition = plan.definition();
        let mut claim = self.claims.empty(&plan.deployment.owner());
        // A rollback stores nothing new, and must work even where there is no room left.
        if self.store.revision(&plan.deployment, plan.revision.number)?.is_none() {
            let names =
                trees::check_paths("files", definition.files.keys(), &definition.empty_folders)?;
            // Its digests stand once in its record, and again in a table and in that table's index.
            let records =
                3 * serde_json::to_vec(definition).map_or(0, |record| record.len() as u64);
            self.extend_claim(&mut claim, names + records)
                .map_err(|problem| problem.at("files"))?;
        }
        let guest = plan
            .guest(self, &Stop::default())
            .map_err(|error| problem!(Unusable, "{error:#}").at("module"))?;
        let (needed, limit) = (Size(guest.initial_memory_bytes()), definition.limits.memory);
        require!(needed <= limit, at "limits.memory", Unusable, "the module starts with {needed} of memory, over {limit}");
        self.check_images(plan)?;
        self.tree(definition, &mut claim).map_err(|problem| problem.at("files"))?;
        Ok(claim)
    }
}
