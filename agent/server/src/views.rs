//! A run's table and activity, from the run while it is live and from disk afterwards.

use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::sync::Arc;

use offhost_sandbox::{Activity, Selection, Table, TablePage};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::access::Principal;
use crate::layout;
use crate::model::{Overview, RunId, RunKind, RunningRun, Status};
use crate::runs::Live;
use crate::store::RunFilter;
use crate::{Agent, Result};

const LISTED_RUNS: usize = 100;
const RECENT_RUNS: usize = 25;
const LISTED_DEPLOYMENTS: usize = 200;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct View {
    activity: Activity,
    table: Table,
}

#[derive(Default)]
pub struct Views {
    /// The finished run that was last looked at, since its viewer is likely to ask again.
    latest: Mutex<Option<(RunId, Arc<View>)>>,
    /// Tables are gone through one at a time, so that viewers take at most one core from the runs.
    scanning: tokio::sync::Mutex<()>,
}

impl Views {
    pub fn forget(&self) {
        self.latest.lock().take();
    }
}

impl Agent {
    pub async fn mappings(self: &Arc<Self>, id: RunId, selection: Selection) -> Result<TablePage> {
        let _alone = self.views.scanning.lock().await;
        self.blocking(move |agent| match agent.runs.get(id) {
            Some(live) => Ok(live.observer.table().page(&selection)),
            None => Ok(agent.stored_view(id).table.page(&selection)),
        })
        .await
    }

    pub async fn activity(self: &Arc<Self>, id: RunId) -> Result<Activity> {
        let _alone = self.views.scanning.lock().await;
        self.blocking(move |agent| match agent.runs.get(id) {
            Some(live) => Ok(live.observer.activity()),
            None => Ok(agent.stored_view(id).activity.clone()),
        })
        .await
    }

    /// A request, and a run that never began or that a crash interrupted, has an empty one.
    fn stored_view(&self, id: RunId) -> Arc<View> {
        if let Some((_, view)) =
            self.views.latest.lock().as_ref().filter(|(latest, _)| *latest == id)
        {
            return Arc::clone(view);
        }
        let file = File::open(self.layout.run(id).view()).ok();
        let view: Arc<View> = Arc::new(
            file.and_then(|file| serde_json::from_reader(BufReader::new(file)).ok())
                .unwrap_or_default(),
        );
        *self.views.latest.lock() = Some((id, Arc::clone(&view)));
        view
    }

    /// Stores what a finished run's viewers will want, and gives the bytes of that.
    pub fn keep_view(&self, live: &Live) -> Result<u64> {
        if live.state().0 == RunKind::Request {
            return Ok(0);
        }
        let keep = |path: std::path::PathBuf, write: &dyn Fn(&File) -> std::io::Result<()>| {
            let file = File::create(&path)?;
            write(&file)
                .and_then(|()| Ok(file.metadata()?.len()))
                .inspect_err(|_| layout::remove(&path))
        };
        let view = View { activity: live.observer.activity(), table: live.observer.table() };
        let view_bytes = keep(live.folder.view(), &|file| {
            let mut writer = BufWriter::new(file);
            serde_json::to_writer(&mut writer, &view)?;
            writer.flush()
        })?;
        let trace = live
            .observer
            .is_traced()
            .then(|| keep(live.folder.trace(), &|file| live.observer.write_trace(file)));
        Ok(view_bytes + trace.transpose()?.unwrap_or(0))
    }

    pub fn overview(&self, who: &Principal) -> Result<Overview> {
        let (mut running, mut queued) = (Vec::new(), Vec::new());
        for (live, run) in self
            .runs
            .all()
            .iter()
            .map(|live| (live, live.record()))
            .filter(|(_, run)| who.sees_run(run))
        {
            match run.status {
                Status::Running if running.len() < LISTED_RUNS => {
                    running.push(RunningRun { run, memory: live.observer.device_memory() })
                }
                Status::Queued => queued.push(run),
                _ => {}
            }
        }
        let queue_length = queued.len();
        queued.truncate(LISTED_RUNS);
        let filter = RunFilter {
            owner: who.confined_to().cloned(),
            has_ended: true,
            ..RunFilter::default()
        };
        let recent = self.store.runs(&filter, i64::MAX, RECENT_RUNS)?;
        let deployments = self.deployments.current.lock();
        let deployments = deployments
            .values()
            .map(|current| &current.deployment)
            .filter(|deployment| who.sees_deployment(&deployment.name));
        let deployments = deployments.take(LISTED_DEPLOYMENTS).cloned().collect();
        Ok(Overview {
            devices: self.device_states(),
            running,
            queued,
            queue_length,
            recent,
            deployments,
        })
    }
}
