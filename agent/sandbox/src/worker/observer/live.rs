//! Reads a running guest's tables in place.

use std::sync::Arc;

use offhost_api::table::{self, Arrow, Row, Rows};
use offhost_api::worker::View;
use offhost_api::{DeviceId, Selection, Site, Table, TablePage};
use offhost_core::{Entry, Window};

use super::state::{Observer, SitesView};

struct LiveTable<'a> {
    devices: &'a [DeviceId],
    windows: Vec<(u8, Arc<Window>)>,
    sites: SitesView,
}

impl Observer {
    pub fn page(&self, selection: &Selection) -> TablePage {
        table::page(&self.live_table(), selection)
    }

    /// The run's state in the bounded form that the agent keeps.
    pub fn view(&self) -> View {
        View { activity: self.activity(), table: Table::excerpt(&self.live_table()) }
    }

    fn live_table(&self) -> LiveTable<'_> {
        LiveTable { devices: &self.devices, windows: self.windows(), sites: self.sites() }
    }
}

/// A mapping of the device with this number.
pub fn row_of(device: u8, entry: &Entry) -> Row {
    Row {
        device,
        begin: entry.range.begin,
        address: entry.address,
        bytes: entry.range.length(),
        counts: [entry.dynamic_count, entry.hold_count],
        moved: entry.moved,
        place: entry.site.index() as u32,
        kind: entry.kind as u8,
    }
}

impl Rows for LiveTable<'_> {
    fn devices(&self) -> &[DeviceId] {
        self.devices
    }

    fn for_each_row(&self, mut visit: impl FnMut(Row)) {
        for (number, window) in &self.windows {
            window.for_each_mapping(|entry| visit(row_of(*number, &entry)));
        }
    }

    fn for_each_attachment(&self, mut visit: impl FnMut(Arrow)) {
        for (number, window) in &self.windows {
            window.for_each_attachment(|[slot, target]| visit((*number, slot, target)));
        }
    }

    fn site(&self, place: u32) -> Site<'_> {
        self.sites.get(place as usize)
    }
}
