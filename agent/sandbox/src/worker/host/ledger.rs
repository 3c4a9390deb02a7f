//! Keeps what the report needs from each device that ends.

use std::cmp::Reverse;
use std::time::Duration;

use offhost_abi::NULL_GUARD_BYTES;
use offhost_api::{
    Description, DeviceFault, DeviceUse, Family, KernelReport, Mapping, MemoryPool, Report, Status,
};
use offhost_core::{Context, PoolUse, Sites};
use offhost_device::{Closed, KernelTotals, Remote, STOPPED};
use offhost_image::kernel_name;

use crate::engine::WASM64_MEMORY_BYTES;
use crate::worker::observer::row_of;

const MAX_MAPPINGS: usize = 10_000;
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
    devices: Vec<(DeviceUse, KernelTotals, Option<PoolUse>)>,
    warnings: Vec<String>,
    faults: Vec<DeviceFault>,
    mappings: Vec<Mapping>,
    mappings_omitted: u64,
    /// The symbol of the latest fault's kernel, if that is known.
    pub crashed_kernel: String,
}

impl Ledger {
    pub fn new<'a>(devices: impl Iterator<Item = &'a Description>) -> Self {
        let mut ledger = Self::default();
        for Description { id, name, warnings, .. } in devices {
            let used = DeviceUse {
                id: *id,
                name: name.clone(),
                peak_memory_bytes: 0,
                cpu_time_ns: 0,
                memory_pool: None,
            };
            ledger.devices.push((used, KernelTotals::default(), None));
            ledger.warnings.extend(warnings.iter().map(|warning| format!("{id}: {warning}")));
        }
        ledger
    }

    pub fn add_cpu_time(&mut self, index: usize, time: Duration) {
        self.devices[index].0.cpu_time_ns += time.as_nanos() as u64;
    }

    /// Ends the device with this index, and returns its fault if it had one.
    pub fn close(
        &mut self,
        index: usize,
        context: Context<Remote>,
        ending: Ending,
        sites: &Sites,
    ) -> Option<DeviceFault> {
        let (used, totals, pool) = &mut self.devices[index];
        *pool = PoolUse::combine(*pool, context.pool_use());
        used.memory_pool = pool.map(describe_pool);
        let device = used.id;
        used.peak_memory_bytes = used.peak_memory_bytes.max(context.peak_bytes());
        for entry in context.mappings() {
            match self.mappings.len() {
                MAX_MAPPINGS => self.mappings_omitted += 1,
                _ => self
                    .mappings
                    .push(row_of(0, &entry).describe(device, sites.get(entry.site).into())),
            }
        }

        let address = context.device().fault_address();
        let meaning =
            address.and_then(|address| explain_address(address, device.family, &context, sites));
        let Closed { loss, backtrace, running, kernels } = context.into_device().close();
        kernels.iter().for_each(|(name, used)| totals.add(name, used));
        let was_cut_off = ending == Ending::Stopped && !running.is_empty();
        let cause = loss.as_ref().map(|loss| loss.message()).or(was_cut_off.then_some(STOPPED))?;
        let cause =
            meaning.map_or(cause.into(), |meaning| format!("{cause}; the address {meaning}"));
        let candidates: Vec<String> =
            running.iter().take(MAX_CANDIDATES).map(|symbol| kernel_name(symbol).into()).collect();
        let kernel = candidates.first().filter(|_| candidates.len() == 1).cloned();
        self.crashed_kernel = if let [symbol] = &running[..] { symbol.clone() } else { "".into() };
        let fault = DeviceFault { device, kernel, candidates, cause, backtrace };
        if self.faults.len() < MAX_FAULTS {
            self.faults.push(fault.clone());
        }
        Some(fault)
    }

    /// A report whose facts of the guest itself are yet to be filled in.
    pub fn into_report(self, status: Status) -> Report {
        let kernels = self.devices.iter().flat_map(|(device, totals, _)| {
            totals.iter().map(|(symbol, used)| KernelReport {
                name: kernel_name(symbol).into(),
                symbol: symbol.to_owned(),
                device: device.id,
                launches: used.launches,
                device_time_ns: Some(used.nanoseconds).filter(|&time| time > 0),
            })
        });
        let mut kernels: Vec<_> = kernels.collect();
        kernels.sort_by_key(|kernel| Reverse((kernel.device_time_ns, kernel.launches)));
        let devices: Vec<_> = self.devices.into_iter().map(|(device, ..)| device).collect();
        Report {
            warnings: self.warnings,
            peak_device_memory_bytes: devices
                .iter()
                .map(|d| d.peak_memory_bytes)
                .max()
                .unwrap_or(0),
            devices,
            kernels,
            device_faults: self.faults,
            mappings: self.mappings,
            mappings_omitted: self.mappings_omitted,
            ..Report::new(status)
        }
    }
}

/// Says what a crash's address is. The simulator's own message tells null pointers and guest addresses.
fn explain_address(
    address: u64,
    family: Family,
    context: &Context<Remote>,
    sites: &Sites,
) -> Option<String> {
    let (kind, known) = match address {
        ..NULL_GUARD_BYTES => (Some("is a null pointer, or is near one"), None),
        NULL_GUARD_BYTES..WASM64_MEMORY_BYTES => (
            Some("is a guest address, and no clause maps it"),
            context.explain_address(address, sites),
        ),
        _ => (None, context.explain_address(address, sites)),
    };
    known.or(kind.filter(|_| family == Family::Cpu).map(Into::into))
}

fn describe_pool(
    PoolUse { allocations, total_bytes, least_bytes, most_bytes }: PoolUse,
) -> MemoryPool {
    let least_bytes = (allocations > 0).then_some(least_bytes);
    MemoryPool { allocations, total_bytes, least_bytes, most_bytes }
}
