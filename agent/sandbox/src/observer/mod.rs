//! A run as other threads see it: at any time, without stalling it, and after its end.

mod activity;
mod findings;
mod history;
mod least;
mod live;
mod paging;
mod recorder;
mod table;
mod trace;

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

pub use activity::{Activity, DeviceActivity, Flow, Program, SiteTraffic, Symbol};
pub use findings::Finding;
pub use history::Sample;
use offhost_core::{KeptSite, Scrutiny, Site, SlabReader, SlabView, Tally, Window};
use offhost_device::DeviceId;
use parking_lot::Mutex;
pub use recorder::Recorder;
pub use table::{Attachment, Column, Selection, Table, TablePage};

use crate::{Counters, Place};

/// What is known of one run. Give it to the run in its surroundings, and keep a clone of the `Arc`.
pub struct Observer {
    scrutiny: Scrutiny,
    counters: [Tally; Counters::COUNT],
    /// From the run's start until its records are released.
    source: Mutex<Option<Source>>,
    /// What is left after that.
    remains: OnceLock<Remains>,
    /// Each granted device, with its latest opening.
    devices: Mutex<Vec<(DeviceId, Option<Arc<Window>>)>>,
    history: Mutex<history::History>,
    trace: Option<Mutex<trace::Trace>>,
}

struct Source {
    start: Instant,
    sites: SlabReader<OnceLock<KeptSite>>,
    accounts: SlabReader<recorder::Account>,
}

struct Remains {
    activity: Activity,
    table: Table,
}

/// The run's sites at one moment, by number.
struct SitesView(Option<SlabView<OnceLock<KeptSite>>>);

impl SitesView {
    fn get(&self, index: usize) -> Site<'_> {
        let kept = self.0.as_ref().and_then(|sites| sites.get(index)?.get());
        kept.map(KeptSite::site).unwrap_or_default()
    }
}

impl Observer {
    /// A traced run notes each map, copy and launch with its time, which slows it.
    pub fn new(scrutiny: Scrutiny, is_traced: bool) -> Arc<Self> {
        let (counters, source, remains, devices, history) = Default::default();
        Arc::new(Self {
            scrutiny,
            counters,
            source,
            remains,
            devices,
            history,
            trace: is_traced.then(Mutex::default),
        })
    }

    /// How closely the run is looked at.
    pub fn scrutiny(&self) -> Scrutiny {
        self.scrutiny
    }

    /// Whether there is a trace.
    pub fn is_traced(&self) -> bool {
        self.trace.is_some()
    }

    /// The run's totals so far.
    pub fn counters(&self) -> Counters {
        bytemuck::cast(self.counters.each_ref().map(Tally::get))
    }

    /// The memory that the run uses on each of its devices.
    pub fn device_memory(&self) -> Vec<DeviceActivity> {
        let used =
            |window: &Option<Arc<Window>>| window.as_ref().map_or(0, |window| window.used_bytes());
        self.devices
            .lock()
            .iter()
            .map(|(id, window)| DeviceActivity { id: *id, used_bytes: used(window) })
            .collect()
    }

    /// Writes the trace so far in Chrome's JSON format.
    pub fn write_trace(&self, writer: impl io::Write) -> io::Result<()> {
        let trace = self.trace.as_ref().map(|trace| trace.lock().share()).unwrap_or_default();
        let devices: Vec<_> = self.devices.lock().iter().map(|(id, _)| *id).collect();
        trace.write(writer, &devices, self.places())
    }

    pub(crate) fn grant(&self, devices: &[DeviceId]) {
        *self.devices.lock() = devices.iter().map(|&id| (id, None)).collect();
    }

    pub(crate) fn opened(&self, index: usize, window: Arc<Window>) {
        self.devices.lock()[index].1 = Some(window);
    }

    /// Adds the present moment to the history, and gives the time until that is next due.
    pub(crate) fn sample(&self) -> std::time::Duration {
        let start = self.source.lock().as_ref().map(|source| source.start);
        let elapsed = start.map(|start| start.elapsed()).unwrap_or_default();
        self.history.lock().add(elapsed, &self.counters())
    }

    /// Lets go of the records of a run that has ended, however long its viewers stay. A trace stays
    /// to be written, with the sites that it names.
    pub(crate) fn release_records(&self) {
        let _ =
            self.remains.set(Remains { activity: self.activity(), table: self.table_to_keep() });
        let windows: Vec<_> =
            self.devices.lock().iter_mut().map(|(_, window)| window.take()).collect();
        let source = self.source.lock().take_if(|_| !self.is_traced());
        // No lock is held while they are freed.
        drop((windows, source));
    }

    /// `live` is taken first, so that it cannot be of a run whose records have just been released.
    fn live_or_kept<T>(&self, live: T, kept: impl FnOnce(&Remains) -> T) -> T {
        self.remains.get().map_or(live, kept)
    }

    /// Each open or closed device, with its number.
    fn windows(&self) -> Vec<(u8, DeviceId, Arc<Window>)> {
        let devices = self.devices.lock();
        (0..=u8::MAX)
            .zip(devices.iter())
            .filter_map(|(number, (id, window))| Some((number, *id, window.clone()?)))
            .collect()
    }

    /// Gives the place with a site's number. Call it after reading whatever names the sites.
    fn places(&self) -> impl Fn(usize) -> Place + use<> {
        let sites = self.sites();
        move |index| sites.get(index).into()
    }

    fn sites(&self) -> SitesView {
        SitesView(self.source.lock().as_ref().map(|source| source.sites.view()))
    }
}
