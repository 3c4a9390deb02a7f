//! The files that a jailed process may open, enforced by Landlock.

use std::os::fd::AsFd;

use anyhow::ensure;
use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus, Scope, path_beneath_rules,
};

/// The newest rules that offhost knows. An older kernel enforces those that it has.
const RULES: ABI = ABI::V6;

/// What may be done to a file, or beneath a folder.
#[derive(Clone, Copy)]
pub enum Rights {
    /// Read and list.
    Read,
    /// Also write to and control what exists.
    Write,
    /// Also create, link, rename and remove files and folders.
    Manage,
}

impl Rights {
    fn access(self) -> BitFlags<AccessFs> {
        use AccessFs::*;
        match self {
            Self::Read => ReadFile | ReadDir,
            Self::Write => Self::Read.access() | WriteFile | Truncate | IoctlDev,
            Self::Manage => {
                Self::Write.access() | MakeReg | MakeDir | MakeSym | RemoveFile | RemoveDir | Refer
            }
        }
    }
}

/// A list of the files that may be opened.
pub struct FileRules(RulesetCreated);

impl FileRules {
    /// Starts with no files, no network, and no signals to other processes.
    pub fn new() -> anyhow::Result<Self> {
        let rules = Ruleset::default()
            .handle_access(AccessFs::from_all(RULES))?
            .handle_access(AccessNet::from_all(RULES))?
            .scope(Scope::from_all(RULES))?;
        Ok(Self(rules.create()?))
    }

    /// Adds those of the paths that exist.
    pub fn allow_paths(
        self,
        paths: Vec<std::path::PathBuf>,
        rights: Rights,
    ) -> anyhow::Result<Self> {
        Ok(Self(self.0.add_rules(path_beneath_rules(paths, rights.access()))?))
    }

    /// Adds an open folder.
    pub fn allow_folder(self, folder: impl AsFd, rights: Rights) -> anyhow::Result<Self> {
        Ok(Self(self.0.add_rule(PathBeneath::new(folder, rights.access()))?))
    }

    /// Binds the calling thread and the threads that it starts later, but no other.
    pub fn enforce(self) -> anyhow::Result<()> {
        ensure!(
            self.0.restrict_self()?.ruleset != RulesetStatus::NotEnforced,
            "this kernel does not offer it (Linux 5.13 and later do, with `landlock` in `lsm=`)"
        );
        Ok(())
    }
}
