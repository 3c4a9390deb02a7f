//! Every type that leaves a process: requests and responses, reports, stored records, and the
//! messages between the agent and a [`worker`].
//!
//! Each type validates itself as it is deserialised. `openapi.json` is generated from these types
//! and the server's routes, and the dashboard's TypeScript types are generated from that.

mod access;
mod activity;
#[cfg(feature = "server")]
mod adapters;
mod deployment;
mod device;
mod event;
mod fault;
mod finding;
mod folder;
mod history;
mod node;
mod overview;
mod page;
mod place;
mod problem;
mod quantity;
pub mod queries;
mod report;
mod run;
mod status;
pub mod table;
mod text;
mod time;
pub mod worker;

pub use access::{NewToken, Pass, Proof, Role, Session, Token};
pub use activity::{
    Activity, Counters, DeviceActivity, Flow, Missing, Program, Sample, SiteTraffic, Symbol,
};
pub use deployment::{
    Blob, Definition, Deployed, Deployment, DeviceChoice, Kind, Limits, Revision, Rollback,
};
pub use device::{Description, DeviceId, Family, JailPolicy};
pub use event::Event;
pub use fault::{DeviceFault, TimedFault};
pub use finding::{
    Detail, Finding, Mistake, Scrutiny, Severity, SourceLine, Totals, drop_conflicting_advice,
};
pub use folder::Folder;
pub use history::{History, Moment, MomentId, nearest_moment};
pub use node::{NodeState, NodeStatus};
pub use overview::{DeviceState, Overview, RunningRun};
pub use page::Page;
pub use place::{Place, Site};
pub use problem::{Code, Problem, Refusal, Result};
pub use quantity::{Size, Time};
pub use report::{DeviceUse, KernelReport, MemoryPool, Report};
pub use run::{
    Content, Finished, Invocation, LogEntry, OutputFile, Run, RunId, RunKind, RunOrFinished, Stream,
};
pub use status::{Outcome, Status};
pub use table::{Attachment, Column, IncomingPointer, Mapping, Selection, Table, TablePage};
pub use text::{Digest, FilePath, FolderGrant, Name};
pub use time::{now, timestamp};
