//! Devices.

use offhost_device::DeviceId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One of the agent's devices, and how busy it is.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DeviceState {
    /// Such as `cpu` or `cuda:0`.
    #[schema(value_type = String)]
    pub id: DeviceId,
    /// Its product name.
    pub name: String,
    /// Such as `x86-64-v3` or `sm_90`.
    pub architecture: String,
    /// The memory that runs may reserve. The CPU shares its own with the guests.
    pub memory_bytes: u64,
    /// What they have reserved.
    pub reserved_bytes: u64,
    /// The jobs and requests in progress on it.
    pub working_runs: u64,
    /// Its processes that are ready for a run.
    pub warm_processes: u64,
}
