//! The table of a run that is still going, read where it lies.

use std::sync::Arc;

use offhost_core::{Site, Window};
use offhost_device::DeviceId;

use super::paging::{self, Rows};
use super::table::{Arrow, Row};
use super::{Observer, Selection, SitesView, Table, TablePage};

struct LiveTable {
    devices: Vec<DeviceId>,
    windows: Vec<(u8, DeviceId, Arc<Window>)>,
    sites: SitesView,
}

impl Observer {
    /// Finds a page of the run's mappings. It takes a few megabytes, however many there are.
    pub fn page(&self, selection: &Selection) -> TablePage {
        let live = paging::page(&self.live_table(), selection);
        self.live_or_kept(live, |remains| remains.table.page(selection))
    }

    /// The run's mappings in the bounded form that is stored.
    pub fn table_to_keep(&self) -> Table {
        self.live_or_kept(Table::excerpt(&self.live_table()), |remains| remains.table.clone())
    }

    fn live_table(&self) -> LiveTable {
        let devices = self.devices.lock().iter().map(|(id, _)| *id).collect();
        LiveTable { devices, windows: self.windows(), sites: self.sites() }
    }
}

impl Rows for LiveTable {
    fn devices(&self) -> &[DeviceId] {
        &self.devices
    }

    fn for_each_row(&self, mut visit: impl FnMut(Row)) {
        for (number, _, window) in &self.windows {
            window.for_each_mapping(|entry| visit(Row::new(*number, &entry)));
        }
    }

    fn for_each_attachment(&self, mut visit: impl FnMut(Arrow)) {
        for (number, _, window) in &self.windows {
            window.for_each_attachment(|[slot, target]| visit((*number, slot, target)));
        }
    }

    fn site(&self, place: u32) -> Site<'_> {
        self.sites.get(place as usize)
    }
}
