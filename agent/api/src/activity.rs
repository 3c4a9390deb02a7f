//! What viewers are shown of a run, apart from its table.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{DeviceId, Finding, History, Place, TimedFault};

/// What a run has done so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Activity {
    /// Why there is nothing to show. If it is set, zeros and empty lists here and in the run's
    /// table mean "unknown".
    #[serde(default)]
    pub missing: Option<Missing>,
    /// Whether its worker was lost. Then this and the run's table show the last checkpoint, and
    /// what the run did after that is unknown.
    #[serde(default)]
    pub is_cut_short: bool,
    /// Its totals.
    pub counters: Counters,
    /// Its memory on each device.
    pub devices: Vec<DeviceActivity>,
    /// Its first 32 programs, since each device was last opened.
    pub programs: Vec<Program>,
    /// How many more there are.
    #[serde(default)]
    pub programs_omitted: u64,
    /// Whether `sites` and `findings` are recorded. Under `--no-findings` they stay empty.
    #[serde(default = "yes")]
    pub looks_for_findings: bool,
    /// The 200 places that copied most, largest first.
    pub sites: Vec<SiteTraffic>,
    /// How many more have copied.
    #[serde(default)]
    pub sites_omitted: u64,
    /// Its 200 largest findings: wrong results first, and then waste by its time.
    pub findings: Vec<Finding>,
    /// How many more there are.
    #[serde(default)]
    pub findings_omitted: u64,
    /// Its totals over time.
    pub samples: Vec<Sample>,
    /// The moments at which its table was kept.
    #[serde(default)]
    pub history: History,
    /// The first 16 times that it lost a device.
    #[serde(default)]
    pub faults: Vec<TimedFault>,
    /// How many more there were.
    #[serde(default)]
    pub faults_omitted: u64,
    /// Whether its trace can be downloaded now.
    #[serde(default)]
    pub has_trace: bool,
    /// The events for which its trace had no room.
    #[serde(default)]
    pub trace_dropped_events: u64,
}

/// Views that were stored without `looks_for_findings` are an agent's, which always looks.
fn yes() -> bool {
    true
}

impl Activity {
    /// The most faults that it lists.
    pub const MAX_FAULTS: usize = 16;

    /// That of a run of which nothing is known.
    pub fn unknown(reason: Missing) -> Self {
        Self { missing: Some(reason), ..Self::default() }
    }
}

/// Why a run has no activity and no table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Missing {
    /// It waits for its turn.
    Queued,
    /// It is a request, whose work is part of its service's instance. Once it has exited, `counters`
    /// are its own.
    Request,
    /// The agent ended while it ran, or its node was lost.
    Interrupted,
    /// Its guest has not started yet, or never did.
    NotStarted,
    /// Its worker ended before the first checkpoint, or its view could not be stored.
    Lost,
}

/// A run's memory on one device.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DeviceActivity {
    /// The device.
    pub id: DeviceId,
    /// What mappings and allocations take.
    pub used_bytes: u64,
}

/// A loaded image.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Program {
    /// Its device.
    pub device: DeviceId,
    /// Such as `PTX`.
    pub format: String,
    /// What it was built for.
    pub architecture: String,
    /// Its length.
    pub bytes: u64,
    /// False once it is unloaded.
    pub loaded: bool,
    /// How many kernels and globals it has.
    pub exported: u64,
    /// The first 100 that were looked up.
    pub symbols: Vec<Symbol>,
    /// How many more were.
    #[serde(default)]
    pub symbols_omitted: u64,
}

/// A symbol in a program's cache.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Symbol {
    /// Its name as the source has it.
    pub name: String,
    /// Its name in the image.
    #[serde(default)]
    pub symbol: String,
    /// `kernel` or `global`.
    pub kind: String,
    /// The look-ups that the cache answered.
    pub cache_hits: u64,
    /// How often it was launched.
    pub launches: u64,
}

/// What one variable at one source line has copied.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SiteTraffic {
    /// The place.
    #[serde(flatten)]
    pub place: Place,
    /// Whether a compiler mapped it for want of a clause.
    pub implicit: bool,
    /// Its copies to the device.
    pub to_device: Flow,
    /// Those from the device.
    pub from_device: Flow,
}

/// Copies in one direction.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Flow {
    /// Their number.
    pub count: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Their time by the worker's clock, apart from waiting for kernels. Small copies are sampled.
    pub time_ns: u64,
}

/// The totals at one moment.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Sample {
    /// Since the run's start.
    pub microseconds: u64,
    /// Kernels that a device has run, or on a GPU has handed to the driver.
    pub launches: u64,
    /// Bytes copied to a device.
    pub bytes_to_device: u64,
    /// Bytes copied from one.
    pub bytes_from_device: u64,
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
    /// The number of fields.
    pub const COUNT: usize = size_of::<Self>() / size_of::<u64>();

    /// What was added after `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        let [now, earlier] = [self, earlier].map(bytemuck::cast::<_, [u64; Self::COUNT]>);
        bytemuck::cast::<[u64; Self::COUNT], _>(std::array::from_fn(|index| {
            now[index] - earlier[index]
        }))
    }
}
