//! How devices are named and described.

use std::fmt;
use std::str::FromStr;

use offhost_abi::DeviceKind;
use offhost_image::Architecture;
use serde::{Deserialize, Serialize};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

/// The devices that one back end serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    /// The machine's own cores.
    Cpu,
    /// The simulator, which runs PTX on those cores.
    Sim,
    /// NVIDIA GPUs.
    Cuda,
    /// AMD GPUs.
    Hsa,
}

impl Family {
    /// Every back end.
    pub const ALL: [Self; 4] = [Self::Cpu, Self::Sim, Self::Cuda, Self::Hsa];

    /// Whether its one device takes the machine's own cores and memory, and needs no driver.
    pub fn is_on_host(self) -> bool {
        matches!(self, Self::Cpu | Self::Sim)
    }

    /// The number by which guests know it.
    pub fn kind(self) -> DeviceKind {
        match self {
            Self::Cpu => DeviceKind::Cpu,
            Self::Sim | Self::Cuda => DeviceKind::Cuda,
            Self::Hsa => DeviceKind::Hsa,
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cpu => "cpu",
            Self::Sim => "sim",
            Self::Cuda => "cuda",
            Self::Hsa => "hsa",
        })
    }
}

/// One device, written `cpu`, `sim`, `cuda:N` or `hsa:N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct DeviceId {
    /// Its back end.
    pub family: Family,
    /// Its number within the family.
    pub ordinal: u16,
}

impl DeviceId {
    /// The device that every machine has.
    pub const CPU: Self = Self { family: Family::Cpu, ordinal: 0 };
    /// The simulator.
    pub const SIM: Self = Self { family: Family::Sim, ordinal: 0 };
}

impl PartialSchema for DeviceId {
    fn schema() -> RefOr<Schema> {
        let text = ObjectBuilder::new().schema_type(Type::String);
        text.description(Some("One device: `cpu`, `sim`, `cuda:N` or `hsa:N`.")).into()
    }
}

impl ToSchema for DeviceId {}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.family {
            family if family.is_on_host() => write!(f, "{family}"),
            family => write!(f, "{family}:{}", self.ordinal),
        }
    }
}

impl FromStr for Family {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let family = Self::ALL.into_iter().find(|f| text.eq_ignore_ascii_case(&f.to_string()));
        family.ok_or_else(|| format!("{text:?} names no kind of device"))
    }
}

impl FromStr for DeviceId {
    type Err = String;

    /// A family's name alone means its first device.
    fn from_str(text: &str) -> Result<Self, String> {
        let (name, ordinal) = text.split_once(':').unwrap_or((text, "0"));
        let family = name.parse().ok();
        let id = family.zip(ordinal.parse().ok()).map(|(family, ordinal)| Self { family, ordinal });
        id.filter(|id| !id.family.is_on_host() || id.ordinal == 0).ok_or_else(|| {
            format!("{text:?} names no device; expected `cpu`, `sim`, `cuda:N` or `hsa:N`")
        })
    }
}

impl From<DeviceId> for String {
    fn from(id: DeviceId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for DeviceId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// What a device says of itself, before any guest's code has reached it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    /// Its id.
    pub id: DeviceId,
    /// Its product name.
    pub name: String,
    /// Such as `x86-64-v3`, `sm_90` or `gfx90a:sramecc+:xnack-`.
    pub architecture: String,
    /// All its memory.
    pub memory_bytes: u64,
    /// How much of that each process takes for its context, before it allocates. No driver reports
    /// this, so it is an estimate.
    pub context_bytes: u64,
    /// Whether only one process at a time may use it, as in NVIDIA's Exclusive_Process mode.
    pub is_exclusive_process: bool,
    /// Cores, or multiprocessors.
    pub compute_units: u32,
    /// The most threads in one block.
    pub max_block_threads: u32,
    /// The most block-shared bytes.
    pub max_shared_bytes: u32,
    /// What its operator should know, such as a gap in its jail.
    pub warnings: Vec<String>,
}

impl Description {
    /// Which images it runs.
    pub fn instruction_set(&self) -> Result<Architecture, String> {
        Ok(match (self.id.family, self.architecture.parse()?) {
            (Family::Sim, Architecture::Nvidia(sm)) => Architecture::Simulated(sm),
            (_, architecture) => architecture,
        })
    }
}

/// What to do where the operating system cannot provide all of a jail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JailPolicy {
    /// Start no process.
    Required,
    /// Apply the parts that are available, and warn of the rest.
    BestEffort,
}

impl JailPolicy {
    /// The flag that selects [`Self::BestEffort`], for messages.
    pub const FLAG: &str = "--accept-weak-jail";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_read_as_people_type_them() {
        for (typed, meant) in
            [("cpu", "cpu"), ("CUDA:3", "cuda:3"), ("hsa", "hsa:0"), ("Sim", "sim")]
        {
            assert_eq!(typed.parse::<DeviceId>().unwrap().to_string(), meant);
        }
        for wrong in ["", "gpu", "cpu:1", "sim:1", "cuda:", "cuda:-1", "cuda:0:0"] {
            assert!(wrong.parse::<DeviceId>().unwrap_err().contains("names no device"));
        }
    }
}
