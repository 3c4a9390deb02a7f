//! An agent with nodes, over a real NATS.

mod failures;
mod joining;
mod placement;
mod runs;
mod services;
mod turmoil;

pub use crate::harness::agent::Agent;
pub use crate::harness::nats::Nats;
pub use crate::harness::pool::{Node, Pool, node_command};

/// Long enough that no node is lost only because the tests keep the machine busy.
const QUICK: &str = "--node-timeout 6s";
const SERVICE: &str = "kind = 'service'\narguments = ['serve']\n";
const WITH_SHARED: &str = "folders = ['SHARED::/shared']\n";

/// For [`Pool::start`], which runs each node in the agent's scratch folder.
const SHARING: &str = "--allow-dir shared --warm 0";
