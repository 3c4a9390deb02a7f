//! Services: a queue of requests for each revision and owner, and a guest that is kept alive for it.
//!
//! An instance can remember what it is sent, so no two owners share one. That of the deployment's
//! owner always runs. A visitor's starts with their first request, and ends when they stop asking.

mod instance;
mod registry;
mod service;
mod task;

pub use registry::{NO_ROOM, Services};
pub use service::Service;
