//! The state of the agent as a whole.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Deployment, DeviceActivity, DeviceId, Name, NodeState, Run};

/// One of the agent's devices, and how busy it is.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DeviceState {
    /// The node that has it, in a pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Name>,
    /// Such as `cpu` or `cuda:0`.
    pub id: DeviceId,
    /// Its product name.
    pub name: String,
    /// Such as `x86-64-v3` or `sm_90`.
    pub architecture: String,
    /// The memory that runs may reserve. The CPU shares its own with the guests.
    pub memory_bytes: u64,
    /// What they have reserved.
    pub reserved_bytes: u64,
    /// The device memory that all tokens' runs have in use.
    #[serde(default)]
    pub used_bytes: u64,
    /// The jobs and requests in progress on it.
    pub working_runs: u64,
    /// Its processes that are ready for a run.
    pub warm_processes: u64,
}

/// The whole agent at a glance, as far as the caller may see it. Its runs have only the first 200
/// characters of their arguments, and no notes.
#[derive(Debug, Serialize, ToSchema)]
pub struct Overview {
    /// The nodes of its pool, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Vec<NodeState>>,
    /// Its devices, or those of its nodes.
    pub devices: Vec<DeviceState>,
    /// The first 100 running runs.
    pub running: Vec<RunningRun>,
    /// How many are running.
    pub running_count: usize,
    /// The first 100 queued ones.
    pub queued: Vec<Run>,
    /// How many are queued.
    pub queue_length: usize,
    /// The 25 that ended last, the latest first.
    pub recent: Vec<Run>,
    /// The first 200 deployments.
    pub deployments: Vec<Deployment>,
    /// How many there are.
    pub deployment_count: usize,
}

/// A run, with its memory on each device.
#[derive(Debug, Serialize, ToSchema)]
pub struct RunningRun {
    /// The run.
    #[serde(flatten)]
    pub run: Run,
    /// Its memory.
    pub memory: Vec<DeviceActivity>,
}
