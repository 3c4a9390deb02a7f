//! What the dashboard knows of the run.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use offhost_api::{
    Activity, Description, DeviceState, Name, Overview, Report, Run, RunId, RunKind, RunningRun,
    Scrutiny, Stream,
};
use offhost_sandbox::{Monitor, RunSpec, Stop};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::log::RecentLog;

/// A run that this process carries out by itself, as its dashboard shows it.
pub struct SingleRun {
    pub(super) record: Mutex<Run>,
    pub(super) log: Mutex<RecentLog>,
    pub(super) monitor: Arc<Monitor>,
    pub(super) stop: Stop,
    /// Where its trace is once it has ended.
    pub(super) trace: Option<PathBuf>,
    pub(super) ended: CancellationToken,
    devices: Vec<Description>,
}

impl SingleRun {
    pub(super) const ID: RunId = 1;

    /// Lists a run under the name of its guest. The dashboard's cancel button requests `stop`.
    pub fn new(
        spec: &RunSpec,
        devices: Vec<Description>,
        trace: Option<PathBuf>,
        monitor: Arc<Monitor>,
        stop: Stop,
    ) -> Arc<Self> {
        let name = spec.arguments.first().and_then(|it| it.trim_end_matches(".wasm").parse().ok());
        let name = name.unwrap_or_else(|| "guest".parse().expect("it is a valid name"));
        let mut record = Run {
            arguments: spec.arguments.iter().skip(1).cloned().collect(),
            analyze: spec.scrutiny == Scrutiny::Contents,
            trace: trace.is_some(),
            ..Run::queued(Self::ID, RunKind::Job, name, 1, Name::admin())
        };
        record.begin(None, &spec.devices);
        let (record, log, ended) = (Mutex::new(record), Mutex::default(), CancellationToken::new());
        Arc::new(Self { record, log, monitor, stop, trace, ended, devices })
    }

    /// Shows more of its output.
    pub fn print(&self, stream: Stream, bytes: &[u8]) {
        self.log.lock().append(stream, bytes);
    }

    /// Shows how it has ended.
    pub fn finish(&self, report: &Report) {
        self.record.lock().end(report);
        self.ended.cancel();
    }

    pub(super) fn activity(&self) -> Activity {
        let mut activity = self.monitor.activity();
        activity.has_trace &= !self.ended.is_cancelled() || self.written_trace().is_some();
        activity
    }

    /// The trace of a run that has ended, unless it was lost or its file is gone.
    pub(super) fn written_trace(&self) -> Option<File> {
        // A pipe would block whoever opens it.
        let path = self.trace.as_ref().filter(|path| path.is_file())?;
        File::open(path).ok().filter(Monitor::is_whole_trace)
    }

    pub(super) fn overview(&self) -> Overview {
        let (run, memory) = (self.record.lock().abridged(), self.monitor.device_memory());
        let has_ended = run.status.is_final();
        let state = |device: &Description| DeviceState {
            node: None,
            id: device.id,
            name: device.name.clone(),
            architecture: device.architecture.clone(),
            memory_bytes: device.memory_bytes,
            reserved_bytes: 0,
            used_bytes: memory
                .iter()
                .find(|memory| !has_ended && memory.id == device.id)
                .map_or(0, |memory| memory.used_bytes),
            working_runs: (!has_ended && run.devices.contains(&device.id)).into(),
            warm_processes: 0,
        };
        Overview {
            nodes: None,
            devices: self.devices.iter().map(state).collect(),
            recent: Vec::from_iter(has_ended.then(|| run.clone())),
            running: Vec::from_iter((!has_ended).then_some(RunningRun { run, memory })),
            running_count: (!has_ended).into(),
            queued: Vec::new(),
            queue_length: 0,
            deployments: Vec::new(),
            deployment_count: 0,
        }
    }
}
