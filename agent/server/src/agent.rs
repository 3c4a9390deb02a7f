//! Builds the agent's parts, and does the few things that span several of them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use offhost_api::{Name, NewToken, RunKind, Status, Token};
use parking_lot::Mutex;

use crate::access::Tokens;
use crate::admission::Admission;
use crate::deployments::Deployments;
use crate::executor::{Executor, Workplace};
use crate::intake::Intake;
use crate::locks::Locks;
use crate::machine::Machine;
use crate::plans::{Loader, Planner};
use crate::pool::Pool;
use crate::runner::Runner;
use crate::runs::Runs;
use crate::services::Services;
use crate::storage::Storage;
use crate::tasks::Tasks;
use crate::{Result, Settings};

/// How long runs get to end once they are interrupted.
const INTERRUPTION_TIME: Duration = Duration::from_secs(5);

/// The parts that the routes use. None of them refers back to this struct.
pub struct Agent {
    pub intake: Arc<Intake>,
    pub deployments: Arc<Deployments>,
    pub runs: Arc<Runs>,
    pub admission: Arc<Admission>,
    /// It has either this or a pool.
    pub machine: Option<Arc<Machine>>,
    pub pool: Option<Arc<Pool>>,
    pub tokens: Arc<Tokens>,
    pub storage: Arc<Storage>,
    pub tasks: Tasks,
}

impl Agent {
    /// Opens the state, and resumes the work that the previous agent left.
    pub async fn start(settings: &Arc<Settings>) -> anyhow::Result<Self> {
        let tasks = Tasks::default();
        let storage = Storage::open(settings.clone(), tasks.clone());
        let storage = Arc::new(
            storage.with_context(|| format!("cannot use the state in {:?}", settings.state))?,
        );
        let tokens = Arc::new(Tokens::load(&settings.token, &storage.store)?);
        let (workplace, planner) = open_workplace(settings, &storage).await?;
        let (admission, machine) = (planner.admission.clone(), planner.machine.clone());
        let (last_run_id, has_booted) = storage.store.last_run_id()?;
        let runs =
            Arc::new(Runs::new(last_run_id, settings.clone(), storage.clone(), tasks.clone()));
        let executor = Arc::new(Executor {
            runs: runs.clone(),
            planner: planner.clone(),
            admission: admission.clone(),
            workplace,
            storage: storage.clone(),
            tasks: tasks.clone(),
        });
        let pool = executor.pool().cloned();
        let services = Arc::new(Services::new(executor.clone()));
        let deployments = Arc::new(Deployments {
            current: Mutex::new(Deployments::load(&storage.store)?),
            accepting: Mutex::default(),
            changing: Locks::default(),
            compiling: Locks::default(),
            services: services.clone(),
            executor: executor.clone(),
            runs: runs.clone(),
            planner: planner.clone(),
            admission: admission.clone(),
            tokens: tokens.clone(),
            storage: storage.clone(),
            tasks: tasks.clone(),
        });
        let intake = Arc::new(Intake {
            queue_size: settings.queue,
            deployments: deployments.clone(),
            services,
            executor,
            runs: runs.clone(),
            planner,
            admission: admission.clone(),
            tokens: tokens.clone(),
            storage: storage.clone(),
            tasks: tasks.clone(),
        });
        intake.recover(has_booted)?;
        tokio::spawn(runs.clone().sweep_regularly());
        Ok(Self { intake, deployments, runs, admission, machine, pool, tokens, storage, tasks })
    }

    /// Listens to the nodes, if there are any. It returns only if another agent takes them over.
    pub async fn keep_pool(&self) -> anyhow::Error {
        match self.pool.clone() {
            Some(pool) => tokio::spawn(pool.keep()).await.unwrap_or_else(Into::into),
            None => std::future::pending().await,
        }
    }

    /// Takes no more work, and lets the runs in progress finish until `hurry`. Queued ones wait for
    /// the next agent, and so do the jobs that are still on nodes.
    pub async fn drain(&self, hurry: impl Future<Output = ()>) {
        let Tasks { tracker, draining } = &self.tasks;
        draining.cancel();
        tracker.close();
        tokio::select! {
            () = tracker.wait() => return,
            () = hurry => {}
        }
        for run in self.runs.all() {
            if self.pool.is_none() || run.state().0 != RunKind::Job {
                run.stop.request(Status::Interrupted, "interrupted, as the agent stopped");
            }
        }
        self.pool.iter().for_each(|pool| pool.letting_go.cancel());
        let _ = tokio::time::timeout(INTERRUPTION_TIME, tracker.wait()).await;
    }

    /// A token of this name may have been revoked before. The new one gets its services back.
    pub fn issue_token(&self, token: Token) -> Result<NewToken> {
        let issued = self.tokens.issue(token, &self.storage.store)?;
        for deployment in self.deployments.list(usize::MAX, |it| it.owner() == issued.token.name) {
            self.deployments.resume(&deployment.name);
        }
        Ok(issued)
    }

    /// Also ends all that runs for the token. Its deployments and finished runs stay.
    pub fn revoke_token(&self, name: &Name) -> Result<()> {
        self.tokens.revoke(name, &self.storage.store).map(|()| self.deployments.end_work_of(name))
    }
}

async fn open_workplace(
    settings: &Arc<Settings>,
    storage: &Arc<Storage>,
) -> anyhow::Result<(Workplace, Arc<Planner>)> {
    let planner = |admission, loader, machine| {
        let (settings, storage) = (settings.clone(), storage.clone());
        Arc::new(Planner { settings, storage, admission, loader, machine })
    };
    let Some(nats) = &settings.nats else {
        let runner = Runner::start(&settings.machine, &storage.layout)?;
        let admission = Admission::new(runner.machine.capacity.clone());
        let planner = planner(admission, runner.loader.clone(), Some(runner.machine.clone()));
        return Ok((Workplace::Own(runner), planner));
    };
    // It still compiles each module, so that a deploy that cannot work is refused.
    let loader = Arc::new(Loader::new(storage.layout.clone(), settings.machine.jail));
    let admission = Arc::<Admission>::default();
    let pool = Pool::open(nats, settings, storage.clone(), admission.clone()).await?;
    Ok((Workplace::Pool(pool), planner(admission, loader, None)))
}
