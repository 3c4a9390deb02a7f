//! The checks that a revision must pass before it is deployed.

use std::collections::{BTreeMap, HashSet};

use offhost_api::{Definition, Kind, Name, Size};
use offhost_sandbox::{MAX_MODULE_BYTES, Stop};

use super::{Plan, Planner};
use crate::Result;
use crate::storage::{Claim, trees};

const MAX_DEVICES: usize = 16;
const MAX_REPLICAS: u32 = 1000;
const MAX_FOLDERS: usize = 32;
const MAX_TEXT_BYTES: usize = 128 << 10;

pub const FILES: &str = "/files";
pub const INPUTS: &str = "/in";
pub const OUTPUTS: &str = "/out";
/// A job works in its output folder.
pub const WORKING: &str = ".";

/// The guest paths that offhost keeps for its own grants, without trailing slashes. So `/` is the
/// empty string.
const OWN_FOLDERS: [&str; 5] = [FILES, INPUTS, OUTPUTS, WORKING, ""];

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

impl Planner {
    /// Checks a definition that was deployed earlier, as the machine or the operator's limits may have
    /// changed. A pool's nodes come and go, so there a run waits for one that fits.
    pub fn check_again(&self, definition: &Definition) -> Result<()> {
        self.check_definition(definition)?;
        if self.machine.is_some() { self.check_machines(definition) } else { Ok(()) }
    }

    /// Checks all of a definition that depends neither on its module nor on a machine.
    pub fn check_definition(&self, definition: &Definition) -> Result<()> {
        let Definition { arguments, environment, devices, replicas, limits, folders, .. } =
            definition;
        require!((1..=MAX_DEVICES).contains(&devices.len()), at "devices", Invalid, "there may be from 1 to {MAX_DEVICES}");
        require!((1..=MAX_REPLICAS).contains(replicas), at "replicas", Invalid, "there may be from 1 to {MAX_REPLICAS}");
        require!(*replicas == 1 || definition.kind == Kind::Service, at "replicas", Invalid, "only a service has replicas");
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
            let folder = grant.folder();
            require!(taken.insert(folder.guest.trim_end_matches('/').to_owned()), at field, Invalid, "{:?} is taken", folder.guest);
        }
        Ok(())
    }

    /// Checks that `owner` has uploaded every file that a definition names.
    pub fn check_uploads(&self, owner: &Name, definition: &Definition) -> Result<()> {
        let length = self
            .storage
            .uploaded(owner, &definition.module)
            .map_err(|problem| problem.at("module"))?;
        require!(length <= MAX_MODULE_BYTES, at "module", TooLarge, "a module may have {}", Size(MAX_MODULE_BYTES));
        trees::check_paths("files", definition.files.keys(), &definition.empty_folders)?;
        let check = |digest| {
            self.storage.uploaded(owner, digest).map(drop).map_err(|problem| problem.at("files"))
        };
        definition.files.values().try_for_each(check)
    }

    /// Compiles a plan's module and lays its files out. Returns the disk space that this takes.
    pub fn prepare(&self, plan: &Plan) -> Result<Claim> {
        let definition = plan.definition();
        let mut claim = self.storage.claims.empty(&plan.deployment.owner());
        // A rollback stores nothing new, and must work even where there is no room left.
        if self.storage.store.revision(&plan.deployment, plan.revision.number)?.is_none() {
            let names =
                trees::check_paths("files", definition.files.keys(), &definition.empty_folders)?;
            // Each digest is stored three times: in the record, in a table and in that table's
            // index.
            let records =
                3 * serde_json::to_vec(definition).map_or(0, |record| record.len() as u64);
            self.storage
                .extend_claim(&mut claim, names + records)
                .map_err(|problem| problem.at("files"))?;
        }
        let guest = self
            .loader
            .guest(plan, &Stop::default())
            .map_err(|error| problem!(Unusable, "{error:#}").at("module"))?;
        let (needed, limit) = (Size(guest.facts.initial_memory_bytes), definition.limits.memory);
        require!(needed <= limit, at "limits.memory", Unusable, "the module starts with {needed} of memory, over {limit}");
        self.check_images(plan)?;
        self.storage.tree(definition, &mut claim).map_err(|problem| problem.at("files"))?;
        Ok(claim)
    }
}
