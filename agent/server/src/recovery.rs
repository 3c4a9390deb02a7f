//! Resumes the work that the previous agent left unfinished.

use std::collections::HashMap;
use std::sync::Arc;

use offhost_api::{Report, Run, RunKind, Status};

use crate::Result;
use crate::deployments::{Current, REVOKED};
use crate::intake::Intake;
use crate::plans::Plan;
use crate::pool::Pool;
use crate::storage::disk;

impl Intake {
    /// Requeues, adopts or interrupts the unfinished runs, and restarts services. No run, whatever its
    /// state, keeps the agent from starting.
    pub fn recover(&self, has_booted: bool) -> Result<()> {
        for entry in self.storage.layout.runs().read_dir()?.flatten() {
            let id = entry.file_name().to_str().and_then(|name| name.parse().ok());
            if !id.map_or(Ok(false), |id| self.storage.store.has_run(id))? {
                disk::remove(&entry.path());
            }
        }

        let unfinished = self.storage.store.unfinished_runs()?;
        let current = self.deployments.current.lock().clone();
        current.keys().for_each(|name| self.deployments.resume(name));
        let plans = current.iter().map(|(name, Current { plan, .. })| {
            ((name.clone(), plan.revision.number), Arc::clone(plan))
        });
        let mut plans: HashMap<_, _> = plans.collect();

        for (run, is_durable) in unfinished {
            let key = (run.deployment.clone(), run.revision);
            if !plans.contains_key(&key) {
                let revision = self.storage.store.revision(&run.deployment, run.revision)?;
                plans
                    .extend(revision.map(|revision| {
                        (key.clone(), Plan::new(run.deployment.clone(), revision))
                    }));
            }
            // A power cut may have lost the inputs of a run that is not durable, or the fact that it began.
            let can_go_on = run.status == Status::Queued
                && run.kind != RunKind::Instance
                && (is_durable || !has_booted);
            let is_on_node = run.kind == RunKind::Job && run.node.is_some();
            let plan = plans.get(&key).filter(|_| self.storage.layout.run(run.id).0.exists());
            match (plan, self.executor.pool()) {
                (Some(plan), _) if can_go_on => self.requeue(run, plan, is_durable),
                (Some(plan), Some(pool)) if is_on_node => self.adopt(pool, run, plan, is_durable),
                _ => self.runs.interrupt(run),
            }
        }
        current.values().for_each(|current| self.services.retire_all_but(&current.plan));
        Ok(())
    }

    fn requeue(&self, run: Run, plan: &Arc<Plan>, is_durable: bool) {
        let live = self.runs.track(run, Arc::clone(plan), is_durable);
        if !self.tokens.has(&live.lane.owner) {
            return self.runs.finish(&live, Report::ended(Status::Cancelled, REVOKED));
        }
        match (self.planner.check_again(plan.definition()), live.state().0) {
            (Err(problem), _) => self.runs.finish(&live, live.cut_short(problem)),
            (Ok(()), RunKind::Request) => self.services.send_request(live),
            (Ok(()), _) => self.executor.enqueue(live),
        }
    }

    /// Follows a job that has gone on without an agent.
    fn adopt(&self, pool: &Arc<Pool>, run: Run, plan: &Arc<Plan>, is_durable: bool) {
        let live = self.runs.track(run, Arc::clone(plan), is_durable);
        if !self.tokens.has(&live.lane.owner) {
            live.stop.request(Status::Cancelled, REVOKED);
        }
        match pool.adopt(&live) {
            Ok(errand) => self.executor.follow(errand),
            Err(problem) => self.runs.finish(&live, live.cut_short(problem)),
        }
    }
}
