//! All that is shown of a run besides its table.

use std::cmp::Reverse;

use offhost_abi::SymbolKind;
use offhost_core::{Mistake, ProgramFacts, Tally};
use offhost_device::DeviceId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::recorder::{BY_ADDRESS, FIRST_SITE, OTHER_SITES};
use super::{Finding, Observer, Sample};
use crate::{Counters, Place};

const MAX_SITES: usize = 200;
const MAX_FINDINGS: usize = 200;
const MAX_PROGRAMS: usize = 32;
const MAX_SYMBOLS: usize = 100;

/// What a run has done so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Activity {
    /// Its totals.
    pub counters: Counters,
    /// Its memory on each device.
    pub devices: Vec<DeviceActivity>,
    /// Its first 32 programs.
    pub programs: Vec<Program>,
    /// The 200 places that copied most, largest first.
    pub sites: Vec<SiteTraffic>,
    /// Its 200 largest findings: wrong results first, and then by bytes.
    pub findings: Vec<Finding>,
    /// Its totals over time.
    pub samples: Vec<Sample>,
}

/// A run's memory on one device.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DeviceActivity {
    /// The device.
    #[schema(value_type = String)]
    pub id: DeviceId,
    /// What mappings and allocations take.
    pub used_bytes: u64,
}

/// A loaded image.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Program {
    /// Its device.
    #[schema(value_type = String)]
    pub device: DeviceId,
    /// Such as `PTX`.
    pub format: String,
    /// What it was built for.
    pub architecture: String,
    /// Its length.
    pub bytes: u64,
    /// False once it is unloaded.
    pub loaded: bool,
    /// How many kernels and globals it has.
    pub exported: u64,
    /// The first 100 that were looked up.
    pub symbols: Vec<Symbol>,
}

/// A symbol in a program's cache.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Symbol {
    /// Its name.
    pub name: String,
    /// `kernel` or `global`.
    pub kind: String,
    /// The look-ups that the cache answered.
    pub cache_hits: u64,
    /// How often it was launched.
    pub launches: u64,
}

/// What one variable at one source line has copied.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SiteTraffic {
    /// The place.
    #[serde(flatten)]
    pub place: Place,
    /// Whether a compiler mapped it for want of a clause.
    pub implicit: bool,
    /// Its copies to the device.
    pub to_device: Flow,
    /// Those from the device.
    pub from_device: Flow,
}

/// Copies in one direction.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Flow {
    /// How many.
    pub count: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Their time by the agent's clock, apart from waiting for kernels. Small copies are sampled.
    pub time_ns: u64,
}

impl Observer {
    /// What the run has done so far.
    pub fn activity(&self) -> Activity {
        self.live_or_kept(self.live_activity(), |remains| remains.activity.clone())
    }

    fn live_activity(&self) -> Activity {
        let programs = self.windows().into_iter().flat_map(|(_, id, window)| {
            window.programs().into_iter().map(move |facts| (id, facts))
        });
        let (sites, findings) = self.sites_and_findings();
        Activity {
            counters: self.counters(),
            devices: self.device_memory(),
            programs: programs
                .take(MAX_PROGRAMS)
                .map(|(device, facts)| describe(device, &facts))
                .collect(),
            sites,
            findings,
            samples: self.history.lock().samples.clone(),
        }
    }

    pub(crate) fn sites_and_findings(&self) -> (Vec<SiteTraffic>, Vec<Finding>) {
        let accounts = self.source.lock().as_ref().map(|source| source.accounts.view());
        let Some(accounts) = accounts else { return Default::default() };
        let (mut busy, mut mistakes) = (Vec::new(), Vec::new());
        for (index, account) in accounts.iter().enumerate() {
            let flows = account.flows.each_ref().map(|[count, bytes, time]| Flow {
                count: count.get(),
                bytes: bytes.get(),
                time_ns: time.get(),
            });
            if flows.iter().any(|flow| flow.count > 0) {
                busy.push((index, flows, account.is_implicit.get() != 0));
            }
            let made = Mistake::ALL
                .into_iter()
                .zip(account.mistakes.iter().map(|tallies| tallies.each_ref().map(Tally::get)));
            mistakes.extend(
                made.filter(|(_, [count, _])| *count > 0)
                    .map(|(kind, totals)| (index, kind, totals)),
            );
        }
        busy.sort_by_key(|(_, [to, from], _)| Reverse(to.bytes + from.bytes));
        let is_only_waste = |kind| {
            !matches!(
                kind,
                Mistake::StaleOnDevice
                    | Mistake::LostResult
                    | Mistake::UninitialisedCopyBack
                    | Mistake::PartialOverlap
            )
        };
        mistakes.sort_by_key(|&(_, kind, [_, bytes])| (is_only_waste(kind), Reverse(bytes)));

        let places = self.places();
        let place = |account| match account {
            BY_ADDRESS => Place { name: "(by device address)".into(), ..Place::default() },
            OTHER_SITES => Place { name: "(other places)".into(), ..Place::default() },
            site => places(site - FIRST_SITE),
        };
        let traffic = |(account, [to_device, from_device], implicit): (_, [_; 2], _)| SiteTraffic {
            place: place(account),
            implicit,
            to_device,
            from_device,
        };
        let finding = |(account, kind, [count, bytes]): (_, _, [_; 2])| {
            Finding::new(kind, place(account), count, bytes)
        };
        (
            busy.into_iter().take(MAX_SITES).map(traffic).collect(),
            mistakes.into_iter().take(MAX_FINDINGS).map(finding).collect(),
        )
    }
}

fn describe(device: DeviceId, facts: &ProgramFacts) -> Program {
    let symbols = facts.symbols.first(MAX_SYMBOLS).into_iter().map(|symbol| Symbol {
        name: format!("{:.256}", symbol.name),
        kind: if symbol.kind == SymbolKind::Kernel { "kernel" } else { "global" }.into(),
        cache_hits: symbol.cache_hits.get(),
        launches: symbol.launches.get(),
    });
    Program {
        device,
        format: facts.format.to_string(),
        architecture: facts.architecture.to_string(),
        bytes: facts.image_bytes as u64,
        loaded: facts.is_loaded(),
        exported: facts.exported as u64,
        symbols: symbols.collect(),
    }
}
