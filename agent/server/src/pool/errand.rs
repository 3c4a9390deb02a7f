//! Follows one run on a node to its end.

use std::io::Read;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use offhost_api::{Problem, Report, RunKind, Status};
use offhost_sandbox::ServiceListener;
use tokio::sync::mpsc;
use tokio::task::block_in_place;

use super::Pool;
use super::assignment::{Assignment, Signal};
use crate::bus::{Body, Call, Event, Letter, ORDER_LIFETIME, archive, subjects};
use crate::journal;
use crate::runs::Live;
use crate::storage::{RunFolder, disk};

pub enum Ending {
    /// Its results are in its folder.
    Reported(Box<Report>),
    /// The job never began, and never will on that node.
    Unclaimed,
    /// The agent is stopping.
    LeftRunning,
}

/// NATS keeps the run's latest events until this is dropped.
pub struct Errand {
    pub live: Arc<Live>,
    pub(super) assignment: Arc<Assignment>,
    pool: Arc<Pool>,
    inbox: mpsc::UnboundedReceiver<Signal>,
    service: Option<Box<dyn ServiceListener>>,
    last_letter: u64,
    /// How far the node's journal has been copied.
    log_offset: u64,
    /// When it was made, and on which connection to NATS.
    made: (Instant, u64),
}

impl Errand {
    pub(super) fn new(
        pool: Arc<Pool>,
        live: Arc<Live>,
        assignment: Arc<Assignment>,
        inbox: mpsc::UnboundedReceiver<Signal>,
        service: Option<Box<dyn ServiceListener>>,
    ) -> Self {
        let (log_offset, made) = (live.journal.end(), (Instant::now(), pool.bus.epoch()));
        Self { live, assignment, pool, inbox, service, last_letter: 0, log_offset, made }
    }

    pub async fn ending(&mut self) -> Ending {
        let (assignment, letting_go) = (Arc::clone(&self.assignment), self.pool.letting_go.clone());
        let given_up = async {
            assignment.stop.requested().await;
            assignment.pass_stop_on();
            // By then a node that is out of reach has stopped the run by itself.
            tokio::time::sleep(assignment.bus.node_timeout()).await;
        };
        let is_job = self.live.state().0 == RunKind::Job;
        let ending = tokio::select! {
            biased;
            ending = self.read_letters() => ending,
            () = given_up => self.end_unheard(self.live.cut_short("")),
            () = letting_go.cancelled() => match is_job && !assignment.stop.is_requested() {
                true => Ending::LeftRunning,
                false => self.interrupted("the agent stopped"),
            },
        };
        assignment.over.cancel();
        self.service = None;
        let last_order = assignment.last_order.lock().take();
        if let Some(order) = last_order.filter(|_| !matches!(ending, Ending::LeftRunning)) {
            assignment.bus.discard(order);
        }
        ending
    }

    async fn read_letters(&mut self) -> Ending {
        loop {
            let signal = tokio::select! {
                biased;
                Some(signal) = self.inbox.recv() => signal,
                () = self.assignment.lost.cancelled() => return self.after_loss().await,
            };
            match signal {
                Signal::Flush(done) => _ = done.send(block_in_place(|| self.live.journal.sync())),
                Signal::Letter(letter) if letter.number <= self.last_letter => {}
                Signal::Letter(letter) => match self.read(letter).await {
                    Ok(None) => {}
                    Ok(Some(report)) => return Ending::Reported(report),
                    Err(error) => return self.give_up(&error),
                },
            }
        }
    }

    /// Returns the report, if this is the run's end.
    async fn read(
        &mut self,
        Letter { number, content, .. }: Letter,
    ) -> Result<Option<Box<Report>>> {
        self.last_letter = number;
        let (event, mut body) = self.pool.bus.open(&content).await?;
        match (event, &self.service) {
            (Event::Log { offset }, _) => block_in_place(|| self.copy_log(offset, body))?,
            (Event::Waiting, Some(service)) => service.is_waiting(),
            (Event::Reply { status, counters, length }, Some(service)) => {
                block_in_place(|| service.reply(status, counters, &mut body, length))?
            }
            (Event::End { report, log_end }, _) => {
                self.check_log_reaches(log_end)?;
                let unpack = || archive::unpack(&self.live.folder.0, &RunFolder::LEFT, body);
                block_in_place(unpack).map_err(Problem::from)?;
                anyhow::ensure!(report.status.is_final(), "its node has sent nonsense");
                return Ok(Some(report));
            }
            _ => anyhow::bail!("its node has sent nonsense"),
        }
        Ok(None)
    }

    /// After a restart the stream repeats frames that the journal has.
    fn copy_log(&mut self, offset: u64, mut body: Body) -> Result<()> {
        self.check_log_reaches(offset)?;
        let mut frames = Vec::new();
        body.read_to_end(&mut frames)?;
        for (stream, bytes, next) in journal::frames(offset, &frames) {
            if next > self.log_offset {
                self.live.journal.append(stream, bytes)?;
                self.log_offset = next;
            }
        }
        Ok(())
    }

    /// Only an instance's log may have gaps, as its older parts are dropped.
    fn check_log_reaches(&self, offset: u64) -> Result<()> {
        let is_whole = offset <= self.log_offset || self.service.is_some();
        anyhow::ensure!(is_whole, "NATS has lost a part of its log");
        Ok(())
    }

    fn give_up(&self, error: &anyhow::Error) -> Ending {
        let message = format!("{error:#}");
        let stop = Call::Stop(self.assignment.attempt.clone(), Status::Failed, message.clone());
        self.assignment.call(&stop);
        self.end_unheard(self.live.cut_short(message))
    }

    async fn after_loss(&mut self) -> Ending {
        let (pool, assignment) = (Arc::clone(&self.pool), Arc::clone(&self.assignment));
        if let Some(trouble) = assignment.trouble.get() {
            return self.give_up(&anyhow::anyhow!("{trouble}"));
        }
        // That no claim is found proves nothing if it has expired, or if NATS has restarted and lost it.
        let (made_at, epoch) = self.made;
        let is_provable = || made_at.elapsed() < ORDER_LIFETIME / 2 && pool.bus.epoch() == epoch;
        let may_move =
            self.service.is_none() && !assignment.tracking.lock().may_have_begun && is_provable();
        if may_move
            && pool.bus.claim(&assignment.attempt, subjects::AGENT).await.unwrap_or(false)
            && is_provable()
        {
            return Ending::Unclaimed;
        }
        self.interrupted(&format!("its node `{}` was lost", assignment.node))
    }

    fn interrupted(&self, cause: &str) -> Ending {
        self.live.stop.request(Status::Interrupted, format!("interrupted, as {cause}"));
        self.assignment.pass_stop_on();
        self.end_unheard(self.live.cut_short(""))
    }

    /// Ends it without word from its node. A part of its results may have arrived, and is removed.
    fn end_unheard(&self, report: Report) -> Ending {
        let remove = |part: &&str| disk::remove(&self.live.folder.0.join(part));
        block_in_place(|| RunFolder::LEFT.iter().for_each(remove));
        self.live.note_end_unknown();
        Ending::Reported(Box::new(report))
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        // A run that the agent does not know is stopped at its node's next heartbeat.
        if !self.pool.letting_go.is_cancelled() {
            self.pool.assignments.lock().remove(&self.assignment.attempt);
        }
        self.assignment.leases.lock().clear();
    }
}
