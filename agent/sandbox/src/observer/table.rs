//! A copy of a run's mappings, and the pages that viewers ask for.

use std::cmp::Ordering;

use offhost_abi::{INFINITE_COUNT, MappingKind};
use offhost_core::Entry;
use offhost_device::DeviceId;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Observer;
use crate::report::hexadecimal;
use crate::{Mapping, Place};

const DEFAULT_ROWS: usize = 50;
const MAX_ROWS: usize = 1000;
const MAX_ATTACHMENTS: usize = 200;

/// All of a run's mappings. This is also how a finished run's are stored.
#[derive(Default, Serialize, Deserialize)]
pub struct Table {
    devices: Vec<DeviceId>,
    places: Vec<Place>,
    rows: Vec<Row>,
    /// A device's number, a slot and its target.
    attachments: Vec<(u8, u64, u64)>,
}

/// The device's number and the guest address; the device address and the length; the dynamic and the
/// hold count; the bytes in and out; the place's position; and the kind.
type Stored = (u8, u64, u64, u64, [u32; 2], [u64; 2], u32, u8);

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
struct Row {
    device: u8,
    begin: u64,
    address: u64,
    bytes: u64,
    counts: [u32; 2],
    moved: [u64; 2],
    place: u32,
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
    fn new(device: u8, entry: &Entry) -> Self {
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

    fn describe(&self, device: DeviceId, place: Place) -> Mapping {
        Mapping {
            device,
            place,
            kind: match MappingKind::from_raw(self.kind.into()) {
                Some(MappingKind::Associated) => "associated",
                Some(MappingKind::Global) => "global",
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

impl Observer {
    /// Copies the run's mappings.
    pub fn table(&self) -> Table {
        let mut table = Table {
            devices: self.device_memory().iter().map(|device| device.id).collect(),
            ..Table::default()
        };
        for (number, _, window) in self.windows() {
            window.for_each_mapping(|entry| table.rows.push(Row::new(number, &entry)));
            table.attachments.extend(
                window.attachments().into_iter().map(|[slot, target]| (number, slot, target)),
            );
        }
        let (place, mut positions) = (self.places(), Vec::new());
        for row in &mut table.rows {
            let site = row.place as usize;
            positions.resize(positions.len().max(site + 1), None);
            row.place = *positions[site].get_or_insert_with(|| {
                table.places.push(place(site));
                table.places.len() as u32 - 1
            });
        }
        table
    }
}

impl Table {
    /// Finds a page in time that grows no faster than the table.
    pub fn page(&self, selection: &Selection) -> TablePage {
        let mut rows = self.matching(selection.search.trim());
        let matching = rows.len();
        let order = |a: &&Row, b: &&Row| {
            let order = self
                .compare(a, b, selection.sort)
                .then((a.device, a.begin).cmp(&(b.device, b.begin)));
            if selection.descending { order.reverse() } else { order }
        };
        let first = selection.offset.min(matching);
        let end = matching.min(first + selection.limit.unwrap_or(DEFAULT_ROWS).min(MAX_ROWS));
        for bound in [end, first] {
            if bound < rows.len() {
                rows.select_nth_unstable_by(bound, order);
            }
            rows.truncate(end);
        }
        let rows = &mut rows[first..];
        rows.sort_unstable_by(order);

        let describe = |row: &&Row| {
            Some(row.describe(
                *self.devices.get(row.device as usize)?,
                self.places.get(row.place as usize)?.clone(),
            ))
        };
        TablePage {
            total: self.rows.len(),
            total_bytes: self.rows.iter().map(|row| row.bytes).sum(),
            matching,
            items: rows.iter().filter_map(describe).collect(),
            attachments: self.attachments_in(rows),
        }
    }

    fn matching(&self, search: &str) -> Vec<&Row> {
        if search.is_empty() {
            return self.rows.iter().collect();
        }
        let search = search.to_lowercase();
        let address = search
            .strip_prefix("0x")
            .map_or_else(|| search.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok());
        let is_named = |Place { name, file, line }: &Place| {
            format!("{name}\n{file}:{line}").to_lowercase().contains(&search)
        };
        let named: Vec<_> = self.places.iter().map(is_named).collect();
        let holds = |row: &Row| {
            address.is_some_and(|address| {
                [row.begin, row.address]
                    .iter()
                    .any(|&start| address.wrapping_sub(start) < row.bytes)
            })
        };
        self.rows
            .iter()
            .filter(|row| named.get(row.place as usize) == Some(&true) || holds(row))
            .collect()
    }

    fn compare(&self, a: &Row, b: &Row, column: Column) -> Ordering {
        let place = |row: &Row| self.places.get(row.place as usize);
        match column {
            Column::Name | Column::Source if a.place == b.place => Ordering::Equal,
            Column::Name => {
                place(a).map(|place| &place.name).cmp(&place(b).map(|place| &place.name))
            }
            Column::Source => place(a)
                .map(|place| (&place.file, place.line))
                .cmp(&place(b).map(|place| (&place.file, place.line))),
            Column::GuestAddress => a.begin.cmp(&b.begin),
            Column::DeviceAddress => (a.device, a.address).cmp(&(b.device, b.address)),
            Column::Bytes => a.bytes.cmp(&b.bytes),
            Column::Count => a.counts.cmp(&b.counts),
            Column::BytesToDevice => a.moved[0].cmp(&b.moved[0]),
            Column::BytesFromDevice => a.moved[1].cmp(&b.moved[1]),
        }
    }

    fn attachments_in(&self, rows: &[&Row]) -> Vec<Attachment> {
        let mut by_address: Vec<_> = rows
            .iter()
            .enumerate()
            .map(|(position, row)| ((row.device, row.begin), position))
            .collect();
        by_address.sort_unstable();
        let around = |device, address: u64| {
            let before = by_address.partition_point(|&(start, _)| start <= (device, address));
            let &(_, position) = by_address.get(before.checked_sub(1)?)?;
            (rows[position].device == device
                && address - rows[position].begin < rows[position].bytes)
                .then_some(position)
        };
        let attachment = |&(device, slot, target): &_| {
            Some(Attachment {
                holder: around(device, slot)?,
                pointee: around(device, target),
                slot,
                target,
            })
        };
        self.attachments.iter().filter_map(attachment).take(MAX_ATTACHMENTS).collect()
    }
}
