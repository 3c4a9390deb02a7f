//! Services: a queue of requests for each revision and owner, and guests that are kept alive for it.
//!
//! An instance can remember what it is sent, so no two owners share one. The deployment's owner
//! always has one for each replica. A visitor has just one, which starts with their first request
//! and ends when they stop asking.

mod instance;
mod registry;
mod service;
mod task;

pub use registry::{NO_ROOM, Services};
pub use service::Service;
