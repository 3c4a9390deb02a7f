//! A run's table and activity, from the run while it is live and from disk afterwards.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use offhost_sandbox::{Activity, Selection, Table, TablePage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::access::Principal;
use crate::model::{Overview, Run, RunId, RunKind, RunningRun, Status};
use crate::runs::Live;
use crate::store::RunFilter;
use crate::{Agent, Result, disk};

const LISTED_RUNS: usize = 100;
const RECENT_RUNS: usize = 25;
const LISTED_DEPLOYMENTS: usize = 200;

/// What is stored. A reader that wants only one part has the other skipped.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct View<A: Default, T: Default> {
    activity: A,
    table: T,
}

type Skipped = serde::de::IgnoredAny;

/// Writes a file whole or not at all, and gives what it takes on disk.
fn keep(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<u64> {
    let file = File::create(path)?;
    let mut writer = BufWriter::new(&file);
    let written = write(&mut writer).and_then(|()| writer.flush()).and_then(|()| file.metadata());
    Ok(written.inspect_err(|_| disk::remove(path))?.blocks() * 512)
}

impl Agent {
    pub fn mappings(&self, id: RunId, selection: &Selection) -> TablePage {
        match self.runs.get(id) {
            Some(live) => live.observer.page(selection),
            None => self.stored_view::<Skipped, Table>(id).table.page(selection),
        }
    }

    pub fn activity(&self, id: RunId) -> Activity {
        match self.runs.get(id) {
            Some(live) => live.observer.activity(),
            None => self.stored_view::<Activity, Skipped>(id).activity,
        }
    }

    /// A request, and a run that never began or that a crash interrupted, has an empty one.
    fn stored_view<A, T>(&self, id: RunId) -> View<A, T>
    where
        A: Default + DeserializeOwned,
        T: Default + DeserializeOwned,
    {
        let file = File::open(self.layout.run(id).view()).ok();
        file.and_then(|file| serde_json::from_reader(BufReader::new(file)).ok()).unwrap_or_default()
    }

    /// Stores what a finished run's viewers will want.
    pub fn keep_view(&self, live: &Live) -> Result<()> {
        if live.state().0 == RunKind::Request {
            return Ok(());
        }
        let view =
            View { activity: live.observer.activity(), table: live.observer.table_to_keep() };
        let bytes = keep(&live.folder.view(), |file| Ok(serde_json::to_writer(file, &view)?))?;
        self.store.add_run_bytes(live.id, bytes)
    }

    /// A trace was asked for, so it is one of the run's results.
    pub fn keep_trace(&self, live: &Live) -> Result<()> {
        if live.observer.is_traced() {
            keep(&live.folder.trace(), |file| live.observer.write_trace(file))?;
        }
        Ok(())
    }

    pub fn overview(&self, who: &Principal) -> Result<Overview> {
        let (mut running, mut queued, mut queue_length) = (Vec::new(), Vec::new(), 0);
        for live in self.runs.all().iter().filter(|live| who.sees_runs_of(&live.lane.owner)) {
            match live.state().1 {
                Status::Running if running.len() < LISTED_RUNS => {
                    let memory = live.observer.device_memory();
                    running.push(RunningRun { run: live.abridged_record(), memory });
                }
                Status::Queued => {
                    queued.extend((queue_length < LISTED_RUNS).then(|| live.abridged_record()));
                    queue_length += 1;
                }
                _ => {}
            }
        }
        let filter = RunFilter {
            owner: who.confined_to().cloned(),
            has_ended: true,
            ..RunFilter::default()
        };
        let recent = self.store.runs(&filter, i64::MAX, RECENT_RUNS)?.items;
        let recent = recent.iter().map(Run::abridged).collect();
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
