//! What is kept of a run's mappings, and the pages that viewers ask for.

use std::collections::HashMap;

use offhost_abi::{INFINITE_COUNT, MappingKind};
use offhost_core::{Entry, Site};
use offhost_device::DeviceId;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::paging::{self, Rows};
use crate::report::hexadecimal;
use crate::{Mapping, Place};

const KEPT_ROWS: usize = 10_000;
const KEPT_ATTACHMENTS: usize = 10_000;
/// Fewer rows are kept where their names and files would take more than this.
const KEPT_TEXT_BYTES: usize = 1 << 20;

/// A finished run's first mappings by guest address, as they are stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Table {
    devices: Vec<DeviceId>,
    places: Vec<Place>,
    rows: Vec<Row>,
    attachments: Vec<Arrow>,
    /// The mappings that were not kept, and their bytes.
    #[serde(default)]
    omitted: usize,
    #[serde(default)]
    omitted_bytes: u64,
}

/// A device's number, a slot and its target.
pub type Arrow = (u8, u64, u64);

/// The device's number and the guest address; the device address and the length; the dynamic and the
/// hold count; the bytes in and out; the place's position; and the kind.
type Stored = (u8, u64, u64, u64, [u32; 2], [u64; 2], u32, u8);

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Row {
    pub device: u8,
    pub begin: u64,
    pub address: u64,
    pub bytes: u64,
    pub counts: [u32; 2],
    pub moved: [u64; 2],
    pub place: u32,
    kind: u8,
}

impl From<Stored> for Row {
    fn from((device, begin, address, bytes, counts, moved, place, kind): Stored) -> Self {
        Self { device, begin, address, bytes, counts, moved, place, kind }
    }
}

impl From<Row> for Stored {
    fn from(Row { device, begin, address, bytes, counts, moved, place, kind }: Row) -> Self {
        (device, begin, address, bytes, counts, moved, place, kind)
    }
}

impl Row {
    pub fn new(device: u8, entry: &Entry) -> Self {
        let (counts, place) = ([entry.dynamic_count, entry.hold_count], entry.site.index() as u32);
        (
            device,
            entry.range.begin,
            entry.address,
            entry.range.length(),
            counts,
            entry.moved,
            place,
            entry.kind as u8,
        )
            .into()
    }

    pub fn describe(&self, device: DeviceId, place: Place) -> Mapping {
        Mapping {
            device,
            place,
            kind: match MappingKind::from_raw(self.kind.into()) {
                Some(MappingKind::Associated) => "associated",
                Some(MappingKind::Global) => "global",
                Some(MappingKind::Allocated) => "allocated",
                _ => "counted",
            }
            .into(),
            guest_address: self.begin,
            device_address: self.address,
            bytes: self.bytes,
            dynamic_count: Some(self.counts[0]).filter(|&count| count != INFINITE_COUNT),
            hold_count: self.counts[1],
            bytes_to_device: self.moved[0],
            bytes_from_device: self.moved[1],
        }
    }
}

impl Mapping {
    pub(crate) fn new(device: DeviceId, entry: &Entry, place: Place) -> Self {
        Row::new(0, entry).describe(device, place)
    }
}

/// What a table is sorted by.
#[derive(Clone, Copy, Debug, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "they are the fields of a mapping")]
pub enum Column {
    Name,
    Source,
    #[default]
    GuestAddress,
    DeviceAddress,
    Bytes,
    Count,
    BytesToDevice,
    BytesFromDevice,
}

/// A part of a table.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Selection {
    /// Part of a name or of `FILE:LINE`, or an address within a mapping, as `0x…` or in decimal.
    pub search: String,
    /// The column to sort by.
    pub sort: Column,
    /// Whether the largest comes first.
    pub descending: bool,
    /// How many to skip.
    pub offset: usize,
    /// The most to give, up to 1000; 50 unless given.
    pub limit: Option<usize>,
}

/// The mappings of a selection.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TablePage {
    /// The mappings in the table.
    pub total: usize,
    /// Their bytes.
    pub total_bytes: u64,
    /// How many of them were not kept when the run ended. No search or page finds those.
    #[serde(default)]
    pub omitted: usize,
    /// Those that match the search.
    pub matching: usize,
    /// The selected ones.
    pub items: Vec<Mapping>,
    /// The first 200 attached pointers that lie in those.
    pub attachments: Vec<Attachment>,
}

/// A pointer whose copy on the device points to that of its target.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Attachment {
    /// The position among the page's items of the mapping that holds it.
    pub holder: usize,
    /// That of its target, if it is on the page.
    pub pointee: Option<usize>,
    /// Its guest address.
    #[serde(with = "hexadecimal")]
    #[schema(value_type = String)]
    pub slot: u64,
    /// Its target's.
    #[serde(with = "hexadecimal")]
    #[schema(value_type = String)]
    pub target: u64,
}

impl Table {
    /// Finds a page in time that grows no faster than the table.
    pub fn page(&self, selection: &Selection) -> TablePage {
        let mut page = paging::page(self, selection);
        page.omitted = self.omitted;
        page.total = page.total.saturating_add(self.omitted);
        page.total_bytes = page.total_bytes.saturating_add(self.omitted_bytes);
        page
    }

    /// Copies as many of a table's first rows as may be kept, and counts the others.
    pub(super) fn excerpt(whole: &impl Rows) -> Self {
        let found = paging::find(whole, &Selection::default(), KEPT_ROWS);
        let mut table = Self { devices: whole.devices().to_vec(), ..Self::default() };
        let (mut positions, mut text_bytes) = (HashMap::new(), 0);
        for row in found.rows {
            if text_bytes > KEPT_TEXT_BYTES && !positions.contains_key(&row.place) {
                break;
            }
            let place = *positions.entry(row.place).or_insert_with(|| {
                let place = Place::from(whole.site(row.place));
                text_bytes += place.name.len() + place.file.len();
                table.places.push(place);
                table.places.len() as u32 - 1
            });
            table.rows.push(Row { place, ..row });
        }
        let held = paging::attachments_in(whole, &table.rows, KEPT_ATTACHMENTS).into_iter();
        table.attachments =
            held.map(|it| (table.rows[it.holder].device, it.slot, it.target)).collect();
        let kept_bytes = table.rows.iter().map(|row| row.bytes).fold(0, u64::saturating_add);
        table.omitted = found.total - table.rows.len();
        table.omitted_bytes = found.total_bytes - kept_bytes;
        table
    }
}

impl Rows for Table {
    fn devices(&self) -> &[DeviceId] {
        &self.devices
    }

    fn for_each_row(&self, visit: impl FnMut(Row)) {
        self.rows.iter().copied().for_each(visit);
    }

    fn for_each_attachment(&self, visit: impl FnMut(Arrow)) {
        self.attachments.iter().copied().for_each(visit);
    }

    fn site(&self, place: u32) -> Site<'_> {
        self.places.get(place as usize).map(Place::site).unwrap_or_default()
    }
}
