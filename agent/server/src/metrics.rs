//! What Prometheus is told.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use offhost_api::{DeviceState, Name, NodeState, Report, Run, RunKind};

use crate::runs::Live;

type Labels = Vec<(&'static str, String)>;
/// A name and its help.
type Metric = (&'static str, &'static str);
type Totals = BTreeMap<(Metric, Labels), f64>;

const RUNS: Metric = ("runs", "Finished runs, once for each of their devices");
const RUN_SECONDS: Metric = ("run_seconds", "The time that finished jobs and requests ran");
const LAUNCHES: Metric = ("launches", "The kernels that they launched");
const COPIED: Metric = ("copied_bytes", "The bytes that they copied");
const FAULTS: Metric = ("device_faults", "Lost devices");

/// Counters by deployment, so that they can go with it.
#[derive(Default)]
pub struct Metrics(Mutex<BTreeMap<Name, Totals>>);

impl Metrics {
    pub fn add(&self, run: &Run, report: &Report) {
        let mut all = self.0.lock();
        let totals = all.entry(run.deployment.clone()).or_default();
        let mut add = |metric, labels: &[(&'static str, &dyn ToString)], amount| {
            let labels = labels.iter().map(|(name, value)| (*name, value.to_string())).collect();
            *totals.entry((metric, labels)).or_default() += amount;
        };
        let devices: Vec<_> = run.devices.iter().map(ToString::to_string).collect();
        for device in devices.iter().map(String::as_str).chain(devices.is_empty().then_some("none"))
        {
            add(RUNS, &[("device", &device), ("kind", &run.kind), ("status", &run.status)], 1.0);
        }
        report
            .device_faults
            .iter()
            .for_each(|fault| add(FAULTS, &[("device", &fault.device)], 1.0));
        // What an instance did has been counted with its requests.
        if run.kind != RunKind::Instance && !devices.is_empty() {
            let (device, counters) =
                (("device", &devices.join(",") as &dyn ToString), &report.counters);
            add(RUN_SECONDS, &[device], report.duration_ns as f64 / 1e9);
            add(LAUNCHES, &[device], counters.launches as f64);
            add(COPIED, &[device, ("direction", &"to_device")], counters.bytes_to_device as f64);
            add(
                COPIED,
                &[device, ("direction", &"from_device")],
                counters.bytes_from_device as f64,
            );
        }
    }

    pub fn forget(&self, deployment: &Name) {
        self.0.lock().remove(deployment);
    }

    /// In the OpenMetrics text format. Label values are names and ids, which need no escaping.
    pub fn text(
        &self,
        unfinished: &[Arc<Live>],
        devices: &[DeviceState],
        nodes: Option<&[NodeState]>,
    ) -> String {
        let mut registry = Registry::with_prefix("offhost");
        let mut counters = BTreeMap::<Metric, Family<Labels, Counter<f64>>>::new();
        for (deployment, totals) in self.0.lock().iter() {
            for ((metric, labels), &total) in totals {
                let labels =
                    [vec![("deployment", deployment.to_string())], labels.clone()].concat();
                counters.entry(*metric).or_default().get_or_create(&labels).inc_by(total);
            }
        }
        counters
            .into_iter()
            .for_each(|((name, help), family)| registry.register(name, help, family));

        let mut gauge = |name, help, values: Vec<(Labels, u64)>| {
            let family = Family::<Labels, Gauge>::default();
            values
                .iter()
                .for_each(|(labels, value)| _ = family.get_or_create(labels).inc_by(*value as i64));
            registry.register(name, help, family);
        };
        let unfinished = unfinished.iter().map(|run| {
            let (kind, status) = run.state();
            let deployment = ("deployment", run.lane.deployment.to_string());
            (vec![deployment, ("kind", kind.to_string()), ("status", status.to_string())], 1)
        });
        gauge("unfinished_runs", "Queued and running runs", unfinished.collect());
        let by_device = |value: fn(&DeviceState) -> u64| {
            let labels = |device: &DeviceState| {
                let node = device.node.iter().map(|node| ("node", node.to_string()));
                node.chain([("device", device.id.to_string())]).collect()
            };
            devices.iter().map(|device| (labels(device), value(device))).collect()
        };
        if let Some(nodes) = nodes {
            let by_status = nodes.iter().map(|node| (vec![("status", node.status.to_string())], 1));
            gauge("nodes", "The nodes of the pool", by_status.collect());
        }
        gauge(
            "device_memory_bytes",
            "The memory that runs may reserve",
            by_device(|device| device.memory_bytes),
        );
        gauge(
            "device_reserved_bytes",
            "What they have reserved",
            by_device(|device| device.reserved_bytes),
        );
        gauge(
            "device_working_runs",
            "The jobs and requests in progress",
            by_device(|device| device.working_runs),
        );
        gauge(
            "device_warm_processes",
            "Processes that are ready",
            by_device(|device| device.warm_processes),
        );

        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .expect("a string takes any text");
        text
    }
}
