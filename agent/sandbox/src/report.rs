//! What is known of a run once it has ended. Names in it are the guest's own text.

use std::fmt;

use offhost_core::{PoolUse, Site};
use offhost_device::DeviceId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Finding, SiteTraffic};

const FINDINGS_SUMMARISED: usize = 5;
/// A name or a file in a report is cut to this many characters.
const MAX_NAME_CHARACTERS: usize = 256;

/// A run's report.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Report {
    /// How it ended.
    pub status: RunStatus,
    /// The guest's exit status, if it exited.
    pub exit_code: Option<u8>,
    /// Why it ended, unless it exited.
    pub message: Option<String>,
    /// The guest's functions when it trapped or was interrupted, innermost first.
    pub backtrace: Vec<String>,
    /// Limits that it ran into, and what its devices warn of.
    pub warnings: Vec<String>,
    /// The time from its first instruction to its end, by the agent's clock.
    pub duration_ns: u64,
    /// The most memory that the guest itself had.
    pub peak_memory_bytes: u64,
    /// The most that it had on any one device.
    pub peak_device_memory_bytes: u64,
    /// The devices that it was granted.
    pub devices: Vec<DeviceUse>,
    /// Totals over all devices.
    pub counters: Counters,
    /// The kernels that it launched.
    pub kernels: Vec<KernelReport>,
    /// The devices that it lost.
    pub device_faults: Vec<DeviceFault>,
    /// The mappings that were left when their device was closed or lost, or the run ended.
    pub mappings: Vec<Mapping>,
    /// How many more of those there were than a report lists.
    pub mappings_omitted: u64,
    /// The 200 places that copied most, largest first.
    pub sites: Vec<SiteTraffic>,
    /// Its 200 largest mistakes in the use of mappings: wrong results first, and then by bytes.
    pub findings: Vec<Finding>,
}

impl Report {
    /// The report of a run that did nothing.
    pub fn new(status: RunStatus) -> Self {
        Self { status, ..Self::default() }
    }

    /// The report of a run that never started, or of which no more is known.
    pub fn ended(status: RunStatus, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..Self::new(status) }
    }

    /// What the user should be told at the end, line by line.
    pub fn summary(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.message.iter().cloned().collect();
        if self.status == RunStatus::Trapped {
            lines.extend(self.backtrace.iter().map(|function| format!("  in {function}")));
        }
        let faults = self.device_faults.iter().map(ToString::to_string);
        lines.extend(faults.filter(|fault| Some(fault) != self.message.as_ref()));
        lines.extend(self.warnings.iter().cloned());
        let (shown, rest) = self.findings.split_at(self.findings.len().min(FINDINGS_SUMMARISED));
        lines.extend(shown.iter().map(|finding| finding.message.clone()));
        if !rest.is_empty() {
            lines.push(format!("--report lists {} more findings", rest.len()));
        }
        lines
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    /// The guest returned or exited, with any status.
    #[default]
    Exited,
    /// The guest trapped.
    Trapped,
    /// Its deadline passed.
    TimedOut,
    /// It was told to stop.
    Cancelled,
    /// The agent stopped while it ran.
    Interrupted,
    /// offhost could not start it, ended it at a limit on its output, or found a device fault that
    /// the guest never saw.
    Failed,
}

/// One granted device.
#[derive(Debug, Serialize, ToSchema)]
pub struct DeviceUse {
    /// Its id.
    #[schema(value_type = String)]
    pub id: DeviceId,
    /// Its product name.
    pub name: String,
    /// The most that mappings and allocations took on it.
    pub peak_memory_bytes: u64,
    /// What kernels allocated themselves, over all images that have a pool tracker.
    pub memory_pool: Option<MemoryPool>,
}

/// The use of a device's memory pools, as the device reports it.
#[derive(Debug, Serialize, ToSchema)]
pub struct MemoryPool {
    /// How often kernels allocated.
    pub allocations: u64,
    /// The bytes of all those allocations.
    pub total_bytes: u64,
    /// Those of the smallest, if there was one.
    pub least_bytes: Option<u64>,
    /// Those of the largest.
    pub most_bytes: u64,
}

impl From<PoolUse> for MemoryPool {
    fn from(PoolUse { allocations, total_bytes, least_bytes, most_bytes }: PoolUse) -> Self {
        let least_bytes = (allocations > 0).then_some(least_bytes);
        Self { allocations, total_bytes, least_bytes, most_bytes }
    }
}

/// What a run asked of its devices.
#[derive(
    Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema, bytemuck::Pod, bytemuck::Zeroable,
)]
#[repr(C)]
pub struct Counters {
    /// Kernels posted.
    pub launches: u64,
    /// Bytes copied to a device, apart from pointer updates.
    pub bytes_to_device: u64,
    /// Bytes copied from a device.
    pub bytes_from_device: u64,
    /// The copies that moved `bytes_to_device`.
    pub copies_to_device: u64,
    /// The copies that moved `bytes_from_device`.
    pub copies_from_device: u64,
    /// Mappings created.
    pub mappings_created: u64,
    /// Attached pointers that were written.
    pub pointer_updates: u64,
    /// Attached pointers that held the right value already.
    pub pointer_updates_skipped: u64,
    /// Symbols asked for.
    pub symbol_lookups: u64,
    /// Those that the cache answered.
    pub symbol_cache_hits: u64,
}

impl Counters {
    pub(crate) const COUNT: usize = size_of::<Self>() / size_of::<u64>();

    /// What was added after `earlier`.
    pub(crate) fn since(self, earlier: Self) -> Self {
        let [now, earlier] = [self, earlier].map(bytemuck::cast::<_, [u64; Self::COUNT]>);
        bytemuck::cast::<[u64; Self::COUNT], _>(std::array::from_fn(|index| {
            now[index] - earlier[index]
        }))
    }
}

/// One kernel on one device.
#[derive(Debug, Serialize, ToSchema)]
pub struct KernelReport {
    /// Its name.
    pub name: String,
    /// Its device.
    #[schema(value_type = String)]
    pub device: DeviceId,
    /// How often it was posted.
    pub launches: u64,
    /// The time of its finished launches, as the device reports it; `None` if none was timed.
    pub device_time_ns: Option<u64>,
}

/// The loss of a device.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct DeviceFault {
    /// The device.
    #[schema(value_type = String)]
    pub device: DeviceId,
    /// The kernel that was running, if only one can have been.
    pub kernel: Option<String>,
    /// The kernels that can have been running. A GPU reports a fault late.
    pub candidates: Vec<String>,
    /// What happened.
    pub cause: String,
}

impl fmt::Display for DeviceFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {} was lost", self.device)?;
        match self.candidates.as_slice() {
            [] => {}
            [kernel] => write!(f, " in kernel `{kernel}`")?,
            kernels => write!(f, " in one of the kernels `{}`", kernels.join("`, `"))?,
        }
        write!(f, ": {}", self.cause)
    }
}

/// A variable, and where it was mapped. What the guest did not say is empty or 0.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Place {
    /// The variable.
    pub name: String,
    /// The source file.
    pub file: String,
    /// The line in that file.
    pub line: u32,
}

impl Place {
    pub(crate) fn site(&self) -> Site<'_> {
        Site { name: self.name.as_bytes(), file: self.file.as_bytes(), line: self.line }
    }
}

impl From<Site<'_>> for Place {
    fn from(site: Site<'_>) -> Self {
        let text = |bytes| format!("{:.MAX_NAME_CHARACTERS$}", String::from_utf8_lossy(bytes));
        Self { name: text(site.name), file: text(site.file), line: site.line }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.site().fmt(f)
    }
}

/// An entry of a mapping table.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Mapping {
    /// The table's device.
    #[schema(value_type = String)]
    pub device: DeviceId,
    /// What created it.
    #[serde(flatten)]
    pub place: Place,
    /// `counted`, `associated`, `global` or `allocated`.
    pub kind: String,
    /// Where it starts in the guest. For `allocated`, which has no guest range, 2^63 plus its
    /// device address.
    #[serde(with = "hexadecimal")]
    #[schema(value_type = String)]
    pub guest_address: u64,
    /// Where it starts on the device.
    #[serde(with = "hexadecimal")]
    #[schema(value_type = String)]
    pub device_address: u64,
    /// Its length.
    pub bytes: u64,
    /// Its dynamic count; `None` if that is infinite.
    pub dynamic_count: Option<u32>,
    /// Its hold count.
    pub hold_count: u32,
    /// The bytes that were copied to it.
    pub bytes_to_device: u64,
    /// Those copied from it.
    pub bytes_from_device: u64,
}

/// Many JSON readers keep only 53 bits of a number.
pub(crate) mod hexadecimal {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(address: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{address:#x}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        u64::from_str_radix(String::deserialize(deserializer)?.trim_start_matches("0x"), 16)
            .map_err(D::Error::custom)
    }
}
