//! offhost as a service: deployments, a fair queue of runs, and an HTTP API over both.
//!
//! [`Server`] starts an agent from [`Settings`]. [`Node`] lends a machine to an agent elsewhere.
//! Each part uses only those after it:
//!
//! | Part | Job |
//! |---|---|
//! | `routes` | HTTP |
//! | `overview` | the agent at a glance |
//! | `agent` | builds the parts, and ends them |
//! | `intake`, `recovery` | accept invocations, and take up what an earlier agent left |
//! | `deployments` | deploy, roll back and undeploy |
//! | `services` | keep instances alive, and queue their requests |
//! | `executor` | takes a run from the queue to a worker |
//! | `pool` | the agent's side of many machines: hands runs to nodes, and follows them |
//! | `node` | the other side |
//! | `bus` | what those two say to each other, over NATS |
//! | `runs` | the record of each run, from its acceptance to its removal |
//! | `runner` | runs a guest on this machine |
//! | `plans` | check, compile and place a revision |
//! | `machine`, `admission` | the devices, and who gets them next |
//! | `storage`, `store` | the state folder, and the database in it |

/// Makes a [`offhost_api::Problem`] from the name of its code and a format string.
macro_rules! problem {
    ($code:ident, $($message:tt)*) => {
        offhost_api::Problem::new(offhost_api::Code::$code, format!($($message)*))
    };
}

/// Returns a `problem!`, optionally `at` a field, unless the condition holds.
macro_rules! require {
    ($condition:expr, at $field:expr, $($problem:tt)*) => {
        if !$condition {
            return Err(problem!($($problem)*).at($field));
        }
    };
    ($condition:expr, $($problem:tt)*) => {
        if !$condition {
            return Err(problem!($($problem)*));
        }
    };
}

mod access;
mod admission;
mod agent;
mod allowance;
mod bus;
mod connections;
mod deployments;
mod executor;
mod folders;
mod intake;
mod journal;
mod listener;
mod locks;
mod machine;
mod metrics;
mod node;
mod overview;
mod plans;
mod pool;
mod recovery;
mod routes;
mod runner;
mod runs;
mod server;
mod services;
mod settings;
mod single_run;
mod storage;
mod store;
mod tasks;
mod warm;
mod watching;

pub use access::new_secret;
pub use node::Node;
use offhost_api::Result;
pub use routes::openapi_document;
pub use server::Server;
pub use settings::{
    DEFAULT_NODE_TIMEOUT, MachineSettings, NODE_TIMEOUTS, NatsSettings, NodeSettings,
    PLAIN_HTTP_FLAG, PLAIN_NATS_FLAG, Root, Settings,
};
pub use single_run::SingleRun;
