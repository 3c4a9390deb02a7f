//! The machines of a pool.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{DeviceId, Name};

/// Where a node stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeStatus {
    /// It takes runs.
    Ready,
    /// It takes no more, and still has some.
    Draining,
    /// It takes no more, and has none.
    Drained,
    /// It has not been heard for some seconds, and gets no runs until it is.
    Silent,
    /// It has not been heard for the agent's `--node-timeout`, and its runs were interrupted.
    Lost,
    /// Its version cannot work with the agent's.
    Refused,
}

impl fmt::Display for NodeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One machine of a pool, and how busy it is.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeState {
    /// Its name.
    pub name: Name,
    /// Where it stands.
    pub status: NodeStatus,
    /// Its version of offhost.
    pub version: String,
    /// Its devices, which `/v1/devices` describes.
    pub devices: Vec<DeviceId>,
    /// The jobs and instances that it has.
    pub runs: u64,
    /// How many it may have.
    pub max_runs: u64,
    /// The memory that runs may reserve, for guests and on the CPU device.
    pub memory_bytes: u64,
    /// What they have reserved.
    pub reserved_bytes: u64,
}
