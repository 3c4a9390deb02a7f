//! Deployments and their revisions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{DeviceId, Digest, Family, FilePath, FolderGrant, Name, Size, Time};

/// Everything that one revision runs. It names files by digest, so it is self-contained.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    /// The guest, which has been uploaded.
    pub module: Digest,
    /// How it is run.
    #[serde(default)]
    pub kind: Kind,
    /// The guest's arguments. A job gets those of its invocation after them.
    #[serde(default)]
    pub arguments: Vec<String>,
    /// Its environment.
    #[serde(default)]
    pub environment: BTreeMap<String, String>,
    /// One choice for each device that it gets.
    #[serde(default = "DeviceChoice::cpu")]
    #[schema(value_type = Vec<String>, example = json!(["cuda or cpu"]))]
    pub devices: Vec<DeviceChoice>,
    /// How many instances of a service answer its owner's requests.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    #[schema(minimum = 1)]
    pub replicas: u32,
    /// Whether nothing else may work on its devices meanwhile.
    #[serde(default)]
    pub exclusive: bool,
    /// Whether to hash what each job or instance copies, for more findings.
    #[serde(default)]
    pub analyze: bool,
    /// Whether to keep a trace of each.
    #[serde(default)]
    pub trace: bool,
    /// What it may consume.
    #[serde(default)]
    pub limits: Limits,
    /// Uploaded files, which it can read under `/files`.
    #[serde(default)]
    pub files: BTreeMap<FilePath, Digest>,
    /// Folders that are to be under `/files` although they hold no file.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[schema(value_type = Vec<FilePath>)]
    pub empty_folders: BTreeSet<FilePath>,
    /// Folders under the roots that the operator allows.
    #[serde(default)]
    pub folders: Vec<FolderGrant>,
}

fn one() -> u32 {
    1
}

fn is_one(count: &u32) -> bool {
    *count == 1
}

impl Definition {
    /// Whether the guest gets a `/files` folder.
    pub fn has_files(&self) -> bool {
        !self.files.is_empty() || !self.empty_folders.is_empty()
    }

    /// The name of the stored folder with its files. Revisions with the same files share one.
    pub fn tree(&self) -> Digest {
        match self.empty_folders.is_empty() {
            true => Digest::of_value(&self.files),
            false => Digest::of_value(&(&self.files, &self.empty_folders)),
        }
    }
}

/// An uploaded file.
#[derive(Debug, Serialize, ToSchema)]
pub struct Blob {
    /// Its SHA-256.
    pub digest: Digest,
    /// Its length.
    pub bytes: u64,
}

/// How a deployment answers an invocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// With a fresh run.
    #[default]
    Job,
    /// With a request to a live instance.
    Service,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The limits of a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The time of a job; for a service, of its start and of each request.
    pub timeout: Time,
    /// The memory of the guest and of offhost's records of the run. It is reserved.
    pub memory: Size,
    /// Its memory on each device, which is reserved.
    pub device_memory: Size,
    /// The cores for CPU kernels and the guest's threads; null for all.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub cores: Option<std::num::NonZeroU32>,
    /// What a job prints, or a service replies.
    pub log: Size,
    /// What it writes to files.
    pub output: Size,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Time(std::time::Duration::from_secs(300)),
            memory: Size(512 << 20),
            device_memory: Size(512 << 20),
            cores: None,
            log: Size(16 << 20),
            output: Size(256 << 20),
        }
    }
}

/// Devices in order of preference, such as `cuda:1 or cuda or cpu`. A kind alone means any of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct DeviceChoice(Vec<(Family, Option<u16>)>);

impl DeviceChoice {
    /// The devices of a deployment that names none.
    pub fn cpu() -> Vec<Self> {
        vec![DeviceId::CPU.into()]
    }

    /// How far down the preferences a device comes, if it is among them.
    pub fn rank(&self, id: DeviceId) -> Option<usize> {
        self.0.iter().position(|&(family, ordinal)| {
            family == id.family && ordinal.is_none_or(|n| n == id.ordinal)
        })
    }
}

impl From<DeviceId> for DeviceChoice {
    fn from(id: DeviceId) -> Self {
        Self(vec![(id.family, (!id.family.is_on_host()).then_some(id.ordinal))])
    }
}

impl TryFrom<String> for DeviceChoice {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const MOST_ALTERNATIVES: usize = 64;
        let words: Vec<_> = text.split_whitespace().take(2 * MOST_ALTERNATIVES).collect();
        let alternative = |words: &[&str]| match words {
            [word] => word
                .parse()
                .ok()
                .map(|id: DeviceId| (id.family, word.contains(':').then_some(id.ordinal))),
            _ => None,
        };
        let alternatives = words.split(|word| word.eq_ignore_ascii_case("or")).map(alternative);
        alternatives.collect::<Option<_>>().map(Self).ok_or_else(|| {
            format!(
                "{text:.100} names no device; expected one such as `cpu`, `cuda:1` or `cuda or hsa or cpu`"
            )
        })
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, (family, ordinal)) in self.0.iter().enumerate() {
            write!(f, "{}{family}", if position > 0 { " or " } else { "" })?;
            ordinal.iter().try_for_each(|ordinal| write!(f, ":{ordinal}"))?;
        }
        Ok(())
    }
}

impl From<DeviceChoice> for String {
    fn from(choice: DeviceChoice) -> Self {
        choice.to_string()
    }
}

/// One version of a deployment.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Revision {
    /// Its number, from 1.
    pub number: u64,
    /// The revision that it replaced, to which a rollback returns.
    pub previous: Option<u64>,
    /// When it was deployed.
    pub created_at: String,
    /// What it runs.
    pub definition: Definition,
}

/// A name under which a guest is invoked.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Deployment {
    /// Its full name.
    pub name: Name,
    /// Whose it is.
    pub owner: Name,
    /// How its current revision is run.
    pub kind: Kind,
    /// The number of that revision.
    pub revision: u64,
    /// That revision's module.
    pub module: Digest,
    /// When that revision became the current one.
    pub updated_at: String,
}

/// The outcome of deploying or rolling back.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Deployed {
    /// The deployment as it is now.
    #[serde(flatten)]
    pub deployment: Deployment,
    /// False if it was so already.
    pub changed: bool,
}

/// Where to roll back to.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rollback {
    /// A revision that is still kept; null for the one before.
    pub revision: Option<u64>,
}
