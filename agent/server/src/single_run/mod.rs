//! The dashboard of `offhost run --dashboard`. It shows one run, and stores nothing.

mod log;
mod routes;
mod run;
mod server;

pub use run::SingleRun;
