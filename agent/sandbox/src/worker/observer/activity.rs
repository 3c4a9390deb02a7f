//! Gathers a run's [`Activity`].

use std::cmp::Reverse;

use offhost_abi::SymbolKind;
use offhost_api::{
    Activity, DeviceId, Finding, Flow, Mistake, Place, Program, SiteTraffic, Symbol,
};
use offhost_core::{Counter, ProgramFacts};

use super::Observer;
use super::account::{BY_ADDRESS, FIRST_SITE, OTHER_SITES};

const MAX_SITES: usize = 200;
const MAX_FINDINGS: usize = 200;
const MAX_PROGRAMS: usize = 32;
const MAX_SYMBOLS: usize = 100;

impl Observer {
    /// What the run has done so far.
    pub fn activity(&self) -> Activity {
        let programs = self.windows().into_iter().flat_map(|(number, window)| {
            let id = self.devices[usize::from(number)];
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

    fn sites_and_findings(&self) -> (Vec<SiteTraffic>, Vec<Finding>) {
        let accounts = self.accounts.view();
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
                .zip(account.mistakes.iter().map(|totals| totals.each_ref().map(Counter::get)));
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

        let sites = self.sites();
        let place = |account| match account {
            BY_ADDRESS => Place { name: "(by device address)".into(), ..Place::default() },
            OTHER_SITES => Place { name: "(other places)".into(), ..Place::default() },
            site => sites.get(site - FIRST_SITE).into(),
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
