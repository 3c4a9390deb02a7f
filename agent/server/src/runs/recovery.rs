//! Takes up what the agent before this one left unfinished.

use std::collections::HashMap;
use std::sync::Arc;

use offhost_sandbox::{Report, RunStatus};

use super::outputs;
use crate::access::REVOKED;
use crate::deployments::{Current, Plan};
use crate::model::{Run, RunKind, Status};
use crate::{Agent, Result, disk};

impl Agent {
    /// No one run, whatever its state, keeps the agent from starting.
    pub fn recover(self: &Arc<Self>, has_booted: bool) -> Result<()> {
        for entry in self.layout.runs().read_dir()?.flatten() {
            let id = entry.file_name().to_str().and_then(|name| name.parse().ok());
            if !id.map_or(Ok(false), |id| self.store.has_run(id))? {
                disk::remove(&entry.path());
            }
        }

        let unfinished = self.store.unfinished_runs()?;
        let current = self.deployments.current.lock().clone();
        current.keys().for_each(|name| self.resume(name));
        let plans = current.iter().map(|(name, Current { plan, .. })| {
            ((name.clone(), plan.revision.number), Arc::clone(plan))
        });
        let mut plans: HashMap<_, _> = plans.collect();

        for (run, is_durable) in unfinished {
            let key = (run.deployment.clone(), run.revision);
            if !plans.contains_key(&key) {
                let revision = self.store.revision(&run.deployment, run.revision)?;
                plans
                    .extend(revision.map(|revision| {
                        (key.clone(), Plan::new(run.deployment.clone(), revision))
                    }));
            }
            // A power cut may have lost the inputs of a run that is not durable, or the fact that it began.
            let can_go_on = run.status == Status::Queued
                && run.kind != RunKind::Instance
                && (is_durable || !has_booted)
                && self.layout.run(run.id).0.exists();
            match plans.get(&key) {
                Some(plan) if can_go_on => self.requeue(run, plan, is_durable),
                _ => self.interrupt(run),
            }
        }
        current.values().for_each(|current| self.services.retire_all_but(&current.plan));
        Ok(())
    }

    fn requeue(self: &Arc<Self>, run: Run, plan: &Arc<Plan>, is_durable: bool) {
        let live = self.track(run, Arc::clone(plan), is_durable);
        if !self.tokens.has(&live.lane.owner) {
            return self.finish(&live, Report::ended(RunStatus::Cancelled, REVOKED));
        }
        // The machine or the operator's limits may have changed.
        match (self.check_definition(plan.definition()), live.state().0) {
            (Err(problem), _) => self.finish(&live, live.cut_short(problem)),
            (Ok(()), RunKind::Request) => self.send_request(live),
            (Ok(()), _) => {
                let ticket = self.admission.enter(live.lane.clone(), self.need(plan));
                self.queue_job(live, ticket);
            }
        }
    }

    fn interrupt(&self, mut run: Run) {
        let mut report = Report::ended(RunStatus::Interrupted, "interrupted, as the agent ended");
        // It may be the job that filled the disk. Its limit is the operator's at most.
        outputs::settle(&self.layout.run(run.id), self.settings.max_output, &mut report);
        // On a full disk it goes without its report.
        let stored = self.store_end(&mut run, &report, true).or_else(|_| self.store_row(&run));
        if let Err(problem) = stored {
            tracing::error!(run = run.id, %problem, "cannot store its end");
        }
    }
}
