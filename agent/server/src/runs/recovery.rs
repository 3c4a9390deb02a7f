//! Takes up what the agent before this one left unfinished.

use std::collections::HashMap;
use std::sync::Arc;

use offhost_sandbox::{Report, RunStatus};

use crate::deployments::{Current, Plan};
use crate::model::{Run, RunKind, Status};
use crate::{Agent, Result, layout};

impl Agent {
    pub fn recover(self: &Arc<Self>) -> Result<()> {
        let known = self.store.run_ids()?;
        layout::remove_unless(&self.layout.runs(), |name| {
            name.parse().is_ok_and(|id| known.contains(&id))
        })?;

        let current = self.deployments.current.lock().clone();
        current.keys().for_each(|name| self.resume(name));
        let plans = current.iter().map(|(name, Current { plan, .. })| {
            ((name.clone(), plan.revision.number), Arc::clone(plan))
        });
        let mut plans: HashMap<_, _> = plans.collect();

        for mut run in
            self.store.unfinished_runs()?.into_iter().filter(|run| known.contains(&run.id))
        {
            let key = (run.deployment.clone(), run.revision);
            if !plans.contains_key(&key) {
                let revision = self.store.revision(&run.deployment, run.revision)?;
                plans
                    .extend(revision.map(|revision| {
                        (key.clone(), Plan::new(run.deployment.clone(), revision))
                    }));
            }
            // After a power cut the folder may be missing.
            let can_go_on = run.status == Status::Queued && self.layout.run(run.id).0.exists();
            match plans.get(&key) {
                Some(plan) if can_go_on && run.kind != RunKind::Instance => self.requeue(run, plan),
                _ => self.interrupt(&mut run)?,
            }
        }
        current.values().for_each(|current| self.services.retire_all_but(&current.plan));
        Ok(())
    }

    fn requeue(self: &Arc<Self>, run: Run, plan: &Arc<Plan>) {
        let live = self.track(run, Arc::clone(plan));
        // The machine or the operator's limits may have changed.
        match (self.check_definition(plan.definition()), live.state().0) {
            (Err(problem), _) => self.finish(&live, live.cut_short(problem)),
            (Ok(()), RunKind::Request) => self.send_request(live),
            (Ok(()), _) => {
                let ticket = self.admission.enter(live.lane.clone(), plan.definition().need());
                self.queue_job(live, ticket);
            }
        }
    }

    /// On a full disk the run goes without its report, so that the agent can still start.
    fn interrupt(&self, run: &mut Run) -> Result<()> {
        let entries = walkdir::WalkDir::new(self.layout.run(run.id).0).into_iter().flatten();
        let bytes = entries
            .filter_map(|entry| entry.metadata().ok())
            .map(|facts| facts.len().min(1 << 40))
            .sum();
        let report = Report::ended(RunStatus::Interrupted, "interrupted, as the agent ended");
        self.store_end(run, &report, bytes).map(drop).or_else(|_| self.store.update_run(run, bytes))
    }
}
