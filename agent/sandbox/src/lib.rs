//! One run of one guest: its module, its sandbox, its calls and its report.
//!
//! [`Compiler`] turns a module's bytes into a [`Guest`], and [`run`] runs that as a [`RunSpec`] says.

#[macro_use]
extern crate offhost_core;

mod cache;
pub mod compiler;
mod contents;
mod execution;
mod host;
mod memory;
mod null_guard;
mod observer;
mod output;
mod report;
mod requests;
mod run;
mod spec;
mod stacks;
mod stdin;
mod stop;
mod traps;
mod wasi;

pub use compiler::{Compiler, Guest};
pub use contents::{Contents, usual_device};
pub use observer::{
    Activity, Attachment, Column, DeviceActivity, Finding, Flow, Observer, Program, Sample,
    Selection, SiteTraffic, Symbol, Table, TablePage,
};
pub use offhost_core::{Mistake, Scrutiny};
pub use output::{Log, Stream};
pub use report::{
    Counters, DeviceFault, DeviceUse, KernelReport, Mapping, MemoryPool, Place, Report, RunStatus,
};
pub use requests::{Request, Requests};
pub use run::{Surroundings, list_devices, run, warm_up};
pub use spec::{Folder, Limits, RunSpec, SettingNames};
pub use stdin::Stdin;
pub use stop::Stop;
