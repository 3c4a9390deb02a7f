//! offhost as a service: deployments, a fair queue of runs, and an HTTP API over both.
//!
//! [`Server`] starts an agent from [`Settings`]. [`model`] has all that crosses the API. Each module
//! that says `impl Agent` adds one group of operations.

/// Makes a [`model::Problem`] from the name of its code and a format string.
macro_rules! problem {
    ($code:ident, $($message:tt)*) => {
        $crate::model::Problem::new($crate::model::Code::$code, format!($($message)*))
    };
}

/// Returns a `problem!`, perhaps laid `at` a field, unless the condition holds.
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
mod api;
mod blobs;
mod connections;
mod deployments;
mod disk;
mod folders;
mod hosting;
mod journal;
mod layout;
mod listener;
mod locks;
mod metrics;
pub mod model;
mod retention;
mod runs;
mod services;
mod settings;
mod store;
mod trees;
mod views;
mod warm;
mod watching;

pub use access::new_secret;
use agent::Agent;
pub use hosting::Hosted;
pub use listener::Server;
pub use settings::{PLAIN_HTTP_FLAG, Root, Settings};

type Result<T> = std::result::Result<T, model::Problem>;
