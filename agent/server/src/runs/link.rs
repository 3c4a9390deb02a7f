//! How the agent reaches a guest that has been started.

use std::fs::File;
use std::io;
use std::sync::Arc;

use offhost_api::{Activity, DeviceActivity, Selection, TablePage};
use offhost_sandbox::{Checkpoint, Monitor};

/// A guest on this machine or on a node. A view of `None` means that the run's folder has it, if
/// anything does.
pub trait Link: Send + Sync {
    fn activity(&self) -> Option<Activity>;
    fn page(&self, selection: &Selection) -> Option<TablePage>;
    /// The view to store once the run has ended.
    fn last_view(&self) -> Option<Arc<Checkpoint>>;
    /// This never waits.
    fn device_memory(&self) -> Vec<DeviceActivity>;
    fn write_trace(&self, file: &File) -> io::Result<()>;
    fn send_request(&self, arguments: Vec<String>, body: Option<&File>) -> io::Result<()>;
    fn end_requests(&self);
}

impl Link for Monitor {
    fn activity(&self) -> Option<Activity> {
        Some(Self::activity(self))
    }

    fn page(&self, selection: &Selection) -> Option<TablePage> {
        Some(Self::page(self, selection))
    }

    fn last_view(&self) -> Option<Arc<Checkpoint>> {
        Some(self.checkpoint())
    }

    fn device_memory(&self) -> Vec<DeviceActivity> {
        Self::device_memory(self)
    }

    fn write_trace(&self, file: &File) -> io::Result<()> {
        Self::write_trace(self, file)
    }

    fn send_request(&self, arguments: Vec<String>, body: Option<&File>) -> io::Result<()> {
        Self::send_request(self, arguments, body)
    }

    fn end_requests(&self) {
        Self::end_requests(self);
    }
}
