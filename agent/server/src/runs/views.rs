//! A run's table and activity, from the run while it is live and from disk afterwards.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::fs::MetadataExt;

use offhost_api::{Activity, RunId, RunKind, Selection, Table, TablePage};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Live, Runs};
use crate::Result;
use crate::storage::disk;

/// A stored [`offhost_api::worker::View`], of which a reader can skip the part that it does not want.
#[derive(Default, Deserialize)]
#[serde(default)]
struct View<A: Default, T: Default> {
    activity: A,
    table: T,
}

type Skipped = serde::de::IgnoredAny;

impl Runs {
    pub fn mappings(&self, id: RunId, selection: &Selection) -> TablePage {
        match self.get(id) {
            Some(live) => live.monitor.page(selection),
            None => self.stored_view::<Skipped, Table>(id).table.page(selection),
        }
    }

    pub fn activity(&self, id: RunId) -> Activity {
        match self.get(id) {
            Some(live) => live.monitor.activity(),
            None => self.stored_view::<Activity, Skipped>(id).activity,
        }
    }

    /// A request, and a run that never began or that a crash interrupted, has an empty one.
    fn stored_view<A, T>(&self, id: RunId) -> View<A, T>
    where
        A: Default + DeserializeOwned,
        T: Default + DeserializeOwned,
    {
        let file = File::open(self.storage.layout.run(id).view()).ok();
        file.and_then(|file| serde_json::from_reader(BufReader::new(file)).ok()).unwrap_or_default()
    }

    /// Stores what a finished run's viewers will want.
    pub(super) fn keep_view(&self, live: &Live) -> Result<()> {
        if live.state().0 == RunKind::Request {
            return Ok(());
        }
        let write = || -> io::Result<_> {
            let mut file = BufWriter::new(File::create(live.folder.view())?);
            serde_json::to_writer(&mut file, &*live.monitor.checkpoint())?;
            file.flush().and_then(|()| file.get_ref().metadata())
        };
        let written = write().inspect_err(|_| disk::remove(&live.folder.view()))?;
        self.storage.store.add_run_bytes(live.id, written.blocks() * 512)
    }
}
