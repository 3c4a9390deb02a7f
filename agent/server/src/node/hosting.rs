//! One run on a node, from its order to its report.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use offhost_api::{Name, Report, RunKind, Status};
use offhost_sandbox::{ServiceListener, Stop};
use tokio::sync::{mpsc, oneshot};
use tokio::task::block_in_place;

use super::cache::{Installed, Kept, link};
use super::reporting::{Listener, Reporter};
use super::state::{Hosted, Shared};
use crate::admission::{Lane, Need, Reservation};
use crate::bus::{Attempt, Body, Letter, Order, Start, archive};
use crate::journal::Journal;
use crate::plans::need_of;
use crate::runner::{Work, cut_short};
use crate::runs::{outputs, view_file};
use crate::storage::{RunFolder, disk, random_name};

/// A run that can start.
struct Prepared {
    start: Start,
    installed: Arc<Installed>,
    inputs: Vec<Kept>,
    reservation: Reservation,
}

impl Shared {
    /// Takes a run on. Heartbeats list it from now until its end is reported.
    pub fn host(self: &Arc<Self>, order: Letter, mailbox: String) {
        let (shared, hosted) = (Arc::clone(self), Arc::<Hosted>::default());
        self.hosted.lock().insert(order.attempt.clone(), Arc::clone(&hosted));
        self.tasks.spawn(async move {
            let folder = RunFolder(shared.layout.runs().join(random_name()));
            if let Err(cause) = shared.run_and_report(&order, &mailbox, &hosted, &folder).await {
                tracing::info!(attempt = %order.attempt, "left to the agent: {cause:#}");
            }
            shared.hosted.lock().remove(&order.attempt);
            block_in_place(|| {
                disk::remove(&folder.0);
                shared.cache.trim();
            });
        });
    }

    /// The claim comes last, so that the run can go elsewhere until then. An error means that it is
    /// not this node's.
    async fn run_and_report(
        self: &Arc<Self>,
        order: &Letter,
        mailbox: &str,
        hosted: &Arc<Hosted>,
        folder: &RunFolder,
    ) -> Result<()> {
        let prepared = tokio::select! {
            biased;
            () = hosted.stop.requested() => Err(anyhow!("stopped")),
            prepared = self.prepare(order, &hosted.stop, folder) => prepared,
        };
        if let Some((Status::Interrupted, message)) = hosted.stop.reason() {
            bail!("{message}");
        }
        ensure!(self.bus.claim(&order.attempt, mailbox).await?, "it was taken back");
        let mut reporter = Reporter::new(self, &order.attempt, folder);
        let report = match prepared {
            Ok(prepared) => self.run(prepared, hosted, folder, &mut reporter).await,
            Err(error) => cut_short(&hosted.stop, format!("node `{}`: {error:#}", self.name)),
        };
        tracing::info!(attempt = %order.attempt, status = %report.status, "finished");
        reporter.report_end(report).await;
        Ok(())
    }

    async fn prepare(
        self: &Arc<Self>,
        order: &Letter,
        stop: &Stop,
        folder: &RunFolder,
    ) -> Result<Prepared> {
        let (Order::Start(start), body) = self.bus.open(&order.content).await? else {
            bail!("the agent has sent nonsense");
        };
        let installed = self.cache.install(&self.bus, &order.attempt, &start.plan).await?;
        let inputs = self.lay_out_inputs(&order.attempt, &start, body, folder).await?;
        self.bus.discard(order.content.clone());
        if !installed.plan.is_loaded() {
            let (shared, installed, stop) =
                (Arc::clone(self), Arc::clone(&installed), stop.clone());
            let compile = move || shared.runner.loader.guest(&installed.plan, &stop).map(drop);
            tokio::task::spawn_blocking(compile).await??;
        }
        let need = need_of(installed.plan.definition()).on(&start.run.devices);
        let reservation = self.reserve(&start, need).await?;
        Ok(Prepared { start: *start, installed, inputs, reservation })
    }

    async fn lay_out_inputs(
        &self,
        attempt: &Attempt,
        Start { uploads, .. }: &Start,
        body: Body,
        folder: &RunFolder,
    ) -> Result<Vec<Kept>> {
        let kept = self.cache.fetch_all(&self.bus, attempt, uploads.values()).await?;
        block_in_place(|| {
            fs::create_dir(&folder.0)?;
            archive::unpack(&folder.0, &RunFolder::BROUGHT, body)?;
            uploads.iter().try_for_each(|(path, digest)| {
                let place = archive::place_of(&folder.0, &RunFolder::BROUGHT, Path::new(path))?;
                link(&self.layout.blob(digest), &place)
            })
        })
        .context("cannot store its inputs")?;
        Ok(kept)
    }

    /// This waits only for the processes of runs that the agent counts as ended.
    async fn reserve(&self, Start { run, .. }: &Start, need: Need) -> Result<Reservation> {
        // Turns have been taken already, so each run has a lane to itself.
        let lane = Lane {
            owner: Name::admin(),
            deployment: run.id.to_string().parse().map_err(anyhow::Error::msg)?,
        };
        let reservation = self.admission.enter(lane, need).wait().await?;
        // An instance that is in another run's way is one that the agent is stopping.
        reservation.set_lasting(false);
        Ok(reservation)
    }

    async fn run(
        self: &Arc<Self>,
        Prepared { start, installed, inputs, reservation }: Prepared,
        hosted: &Arc<Hosted>,
        folder: &RunFolder,
        reporter: &mut Reporter<'_>,
    ) -> Report {
        let (run, plan) = (start.run, Arc::clone(&installed.plan));
        let (limits, is_instance) = (plan.definition().limits, run.kind == RunKind::Instance);
        let journal = Arc::new(Journal::of_run(folder.0.clone(), run.kind, plan.definition()));
        let ((signals, from_service), (finish, finished)) = (mpsc::channel(2), oneshot::channel());
        let listener = Listener {
            shared: Arc::clone(self),
            hosted: Arc::clone(hosted),
            limit: limits.log,
            signals,
        };
        let work = Work {
            run,
            plan,
            folder: folder.clone(),
            files: installed.tree.clone(),
            journal: Arc::clone(&journal),
            stop: hosted.stop.clone(),
            monitor: Arc::clone(&hosted.monitor),
            lease: Arc::new(reservation),
            service: is_instance.then(|| Box::new(listener) as Box<dyn ServiceListener>),
        };
        let (shared, monitor, folder) =
            (Arc::clone(self), Arc::clone(&hosted.monitor), folder.clone());
        tokio::task::spawn_blocking(move || {
            shared.runner.run(work, |mut report| {
                outputs::settle(&folder, limits.output, &mut report);
                if let Err(error) = view_file::write(&folder.view(), &monitor.checkpoint()) {
                    tracing::warn!(%error, "cannot keep a run's last view");
                }
                drop((installed, inputs));
                let _ = finish.send(report);
            })
        });
        let start_up_time = is_instance.then_some(limits.timeout.0);
        let finished =
            async { finished.await.unwrap_or_else(|error| cut_short(&hosted.stop, error)) };
        reporter
            .report_progress(&journal, from_service, &hosted.stop, finished, start_up_time)
            .await
    }
}
