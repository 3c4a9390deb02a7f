//! A node: a machine that runs what its pool's agent orders. It keeps nothing that it could not lose.

mod cache;
mod calls;
mod download;
mod hosting;
mod mailbox;
mod membership;
mod reporting;
mod state;

pub use membership::Node;
