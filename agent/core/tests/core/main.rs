//! Drives the core through its public interface, above a device that lives in this process.

mod device;
mod model;
mod rig;
mod steps;

mod allocator;
mod attachments;
mod budget;
mod cases;
mod copies;
mod findings;
mod launches;
mod mapping;
mod named;
mod pinning;
mod pointers;
mod programs;
mod properties;
mod queues;
mod refusals;
mod window;
