//! Sends a run's events to the agent, one at a time and in order.

use std::io::{self, Read, Write};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use offhost_api::{Counters, Report, Size, Status};
use offhost_sandbox::{ServiceListener, Stop};
use tokio::sync::mpsc;
use tokio::task::block_in_place;
use tokio::time::Instant;

use super::state::{Hosted, Shared};
use crate::bus::{Attempt, Draft, Event, Letter, archive, subjects};
use crate::journal::{self, Journal};
use crate::storage::RunFolder;

/// The pause after each part of a log, so that small writes share a letter.
const JOB_LOG_PAUSE: Duration = Duration::from_millis(5);
/// An instance can print without end, and so is held to a few megabytes a second. Its journal drops
/// what falls too far behind.
const INSTANCE_LOG_PAUSE: Duration = Duration::from_millis(100);

/// Turns what an instance says into drafts of events.
pub struct Listener {
    pub shared: Arc<Shared>,
    pub hosted: Arc<Hosted>,
    /// The most that a reply may have.
    pub limit: Size,
    /// An honest worker has at most two signals under way. Any more are dropped.
    pub signals: mpsc::Sender<Draft>,
}

impl ServiceListener for Listener {
    fn is_waiting(&self) {
        let _ = self.shared.bus.draft(&Event::Waiting).map(|draft| self.signals.try_send(draft));
    }

    fn reply(
        &self,
        status: u8,
        counters: Counters,
        body: &mut dyn Read,
        length: u64,
    ) -> io::Result<()> {
        if !self.hosted.is_asked.load(Relaxed) {
            return Err(io::Error::other("no request is waiting for a reply"));
        }
        journal::check_room(0, length, self.limit)?;
        let mut draft = self.shared.bus.draft(&Event::Reply { status, counters, length })?;
        if io::copy(body, &mut draft)? < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.hosted.is_asked.store(false, Relaxed);
        let _ = self.signals.try_send(draft);
        Ok(())
    }
}

pub struct Reporter<'a> {
    shared: &'a Shared,
    attempt: &'a Attempt,
    folder: &'a RunFolder,
    letters: u64,
    /// How far the journal has been sent.
    log_offset: u64,
}

impl<'a> Reporter<'a> {
    pub fn new(shared: &'a Shared, attempt: &'a Attempt, folder: &'a RunFolder) -> Self {
        Self { shared, attempt, folder, letters: 0, log_offset: 0 }
    }

    /// Sends the log and a service's signals as they come, and returns the report once all are sent.
    /// Only an instance has a `start_up_time`, within which it must ask for a request.
    pub async fn report_progress(
        &mut self,
        journal: &Journal,
        mut from_service: mpsc::Receiver<Draft>,
        stop: &Stop,
        finished: impl Future<Output = Report>,
        start_up_time: Option<Duration>,
    ) -> Report {
        let (is_instance, limit) = (start_up_time.is_some(), start_up_time.unwrap_or_default());
        let (mut is_starting, mut too_late) = (is_instance, pin!(tokio::time::sleep(limit)));
        let pause = if is_instance { INSTANCE_LOG_PAUSE } else { JOB_LOG_PAUSE };
        let (mut finished, mut growth, mut log_due) =
            (pin!(finished), journal.watch(), Instant::now());
        let mut report = loop {
            let offset = self.log_offset;
            let has_grown = async {
                let _ = growth.wait_for(|&end| end > offset).await;
                tokio::time::sleep_until(log_due).await;
            };
            let sent = tokio::select! {
                biased;
                Some(draft) = from_service.recv() => {
                    is_starting = false;
                    self.send(draft).await
                }
                report = &mut finished => break report,
                () = &mut too_late, if is_starting && !stop.is_requested() => {
                    stop.time_out(limit, "limits.timeout");
                    Ok(())
                }
                () = has_grown => self.send_log().await.map(|is_full| {
                    log_due = Instant::now() + if is_full && !is_instance { Duration::ZERO } else { pause };
                }),
            };
            if let Err(error) = sent {
                stop.request(Status::Failed, format!("cannot send its output: {error:#}"));
                break finished.await;
            }
        };
        while self.log_offset < journal.end() {
            if let Err(error) = self.send_log().await {
                report.overrule(Status::Failed, format!("cannot send its output: {error:#}"));
                break;
            }
        }
        report
    }

    /// Returns whether the letter was nearly as large as one can be.
    async fn send_log(&mut self) -> Result<bool> {
        let (offset, frames) =
            block_in_place(|| journal::read_frames(&self.folder.0, self.log_offset))?;
        anyhow::ensure!(!frames.is_empty(), "the log has lost its end");
        let mut draft = self.shared.bus.draft(&Event::Log { offset })?;
        draft.write_all(&frames)?;
        self.send(draft).await?;
        self.log_offset = offset + frames.len() as u64;
        Ok(frames.len() > journal::READ_BYTES / 2)
    }

    /// A run whose results cannot be sent is reported as failed.
    pub async fn report_end(&mut self, report: Report) {
        let Err(error) = self.send_end(report, &RunFolder::LEFT).await else { return };
        let message = format!("node `{}` cannot send its results: {error:#}", self.shared.name);
        if let Err(error) = self.send_end(Report::ended(Status::Failed, message), &[]).await {
            tracing::error!(attempt = %self.attempt, "cannot report its end: {error:#}");
        }
    }

    async fn send_end(&mut self, report: Report, parts: &[&str]) -> Result<()> {
        let end = Event::End { report: Box::new(report), log_end: self.log_offset };
        let mut draft = self.shared.bus.draft(&end)?;
        block_in_place(|| archive::pack(&self.folder.0, parts, |_| true, &mut draft))?;
        self.send(draft).await
    }

    async fn send(&mut self, draft: Draft) -> Result<()> {
        let content = self.shared.bus.seal(draft).await?;
        self.letters += 1;
        let letter = Letter { attempt: self.attempt.clone(), number: self.letters, content };
        self.shared.bus.post(subjects::EVENTS, &letter).await;
        Ok(())
    }
}
