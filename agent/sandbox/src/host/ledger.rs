//! Keeps what the report needs from each device that ends. A guest can make none of it unbounded.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use offhost_abi::MappingKind;
use offhost_core::{Context, Entry, SiteId, Sites};
use offhost_device::{Closed, Description, DeviceId, KernelTotals, Remote, STOPPED};

use crate::{
    Counters, DeviceFault, DeviceUse, Finding, FindingKind, KernelReport, Mapping, Report,
    RunStatus,
};

const MAX_MAPPINGS: usize = 10_000;
const MAX_FINDINGS: usize = 1000;
const MAX_FAULTS: usize = 100;
const MAX_CANDIDATES: usize = 16;

/// Why a device ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The guest was done with it, so a mapping that is left is a leak.
    Closed,
    /// It or the guest has crashed.
    Failed,
    /// The run was stopped, so a kernel that is running is the likely reason.
    Stopped,
}

#[derive(Default)]
pub struct Ledger {
    devices: Vec<(DeviceUse, KernelTotals)>,
    warnings: Vec<String>,
    faults: Vec<DeviceFault>,
    mappings: Vec<Mapping>,
    mappings_omitted: u64,
    /// The count and the bytes of leaked mappings.
    leaks: BTreeMap<SiteId, (u64, u64)>,
}

impl Ledger {
    pub fn new<'a>(devices: impl Iterator<Item = &'a Description>) -> Self {
        let mut ledger = Self::default();
        for Description { id, name, warnings, .. } in devices {
            let used = DeviceUse { id: *id, name: name.clone(), peak_memory_bytes: 0 };
            ledger.devices.push((used, KernelTotals::default()));
            ledger.warnings.extend(warnings.iter().map(|warning| format!("{id}: {warning}")));
        }
        ledger
    }

    /// Ends the device with this index, and gives its fault if it had one.
    pub fn close(
        &mut self,
        index: usize,
        context: Context<Remote>,
        ending: Ending,
        sites: &Sites,
    ) -> Option<DeviceFault> {
        let (used, totals) = &mut self.devices[index];
        let device = used.id;
        used.peak_memory_bytes = used.peak_memory_bytes.max(context.peak_bytes());
        for entry in context.mappings() {
            match self.mappings.len() {
                MAX_MAPPINGS => self.mappings_omitted += 1,
                _ => self.mappings.push(describe(device, entry, sites)),
            }
            if ending == Ending::Closed && entry.kind == MappingKind::Counted {
                let (count, bytes) = self.leaks.entry(entry.site).or_default();
                *count += 1;
                *bytes += entry.range.length();
            }
        }

        let Closed { loss, mut running, kernels } = context.into_device().close();
        kernels.iter().for_each(|(name, used)| totals.add(name, used));
        let was_cut_off = ending == Ending::Stopped && !running.is_empty();
        let cause = loss.as_ref().map(|loss| loss.message()).or(was_cut_off.then_some(STOPPED))?;
        running.truncate(MAX_CANDIDATES);
        let kernel = running.first().filter(|_| running.len() == 1).cloned();
        let fault = DeviceFault { device, kernel, candidates: running, cause: cause.to_owned() };
        if self.faults.len() < MAX_FAULTS {
            self.faults.push(fault.clone());
        }
        Some(fault)
    }

    /// A report whose facts of the guest itself are yet to be filled in.
    pub fn into_report(self, status: RunStatus, sites: &Sites, counters: Counters) -> Report {
        let kernels = self.devices.iter().flat_map(|(device, totals)| {
            totals.iter().map(|(name, used)| KernelReport {
                name: name.to_owned(),
                device: device.id,
                launches: used.launches,
                device_time_ns: Some(used.nanoseconds).filter(|&time| time > 0),
            })
        });
        let kernels = kernels.collect();
        let devices: Vec<_> = self.devices.into_iter().map(|(device, _)| device).collect();
        let mut leaks: Vec<_> = self.leaks.into_iter().collect();
        leaks.sort_by_key(|&(_, (_, bytes))| std::cmp::Reverse(bytes));
        Report {
            warnings: self.warnings,
            peak_device_memory_bytes: devices
                .iter()
                .map(|d| d.peak_memory_bytes)
                .max()
                .unwrap_or(0),
            devices,
            counters,
            kernels,
            device_faults: self.faults,
            mappings: self.mappings,
            mappings_omitted: self.mappings_omitted,
            findings: leaks
                .into_iter()
                .take(MAX_FINDINGS)
                .map(|leak| finding(leak, sites))
                .collect(),
            ..Report::new(status)
        }
    }
}

fn describe(device: DeviceId, entry: &Entry, sites: &Sites) -> Mapping {
    Mapping {
        device,
        place: sites.get(entry.site).into(),
        kind: match entry.kind {
            MappingKind::Counted => "counted",
            MappingKind::Associated => "associated",
            MappingKind::Global => "global",
        },
        guest_address: entry.range.begin,
        device_address: entry.address,
        bytes: entry.range.length(),
        dynamic_count: (entry.kind == MappingKind::Counted).then_some(entry.dynamic_count),
        hold_count: entry.hold_count,
    }
}

fn finding((site, (count, bytes)): (SiteId, (u64, u64)), sites: &Sites) -> Finding {
    let site = sites.get(site);
    let message = format!("{site} left {} mapped; give each enter an exit", ByteSize(bytes));
    Finding { kind: FindingKind::LeakedMapping, place: site.into(), count, bytes, message }
}
