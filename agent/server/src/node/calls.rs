//! Answers the agent's calls.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_nats::Subject;
use futures_util::StreamExt;
use offhost_api::worker::Question;

use super::state::Shared;
use crate::bus::{Attempt, Call, Content, Letter, subjects};

const ANSWER_LIFETIME: Duration = Duration::from_secs(120);

impl Shared {
    /// It returns only with an error.
    pub async fn answer_calls(self: &Arc<Self>) -> Result<()> {
        let mut calls = self.bus.client.subscribe(subjects::calls(&self.name)).await?;
        while let Some(message) = calls.next().await {
            match (serde_json::from_slice(&message.payload), message.reply) {
                (Ok(Call::Stop(attempt, status, message)), _) => {
                    self.hosted(&attempt).inspect(|hosted| hosted.stop.request(status, message));
                }
                (Ok(Call::EndRequests(attempt)), _) => {
                    if let Some(hosted) = self.hosted(&attempt) {
                        tokio::task::spawn_blocking(move || hosted.monitor.end_requests());
                    }
                }
                (Ok(Call::Show(attempt, question)), Some(reply)) => {
                    tokio::spawn(Arc::clone(self).show(attempt, question, reply));
                }
                (Ok(Call::SetTimeout(timeout)), _) => self.bus.set_node_timeout(timeout),
                _ => tracing::warn!("a call makes no sense"),
            }
        }
        bail!("the connection to NATS is closed")
    }

    /// An empty answer says that there is none.
    async fn show(self: Arc<Self>, attempt: Attempt, question: Question, reply: Subject) {
        let answer = self.answer(attempt, question).await.ok();
        let (headers, payload) = answer.as_ref().map(Letter::to_message).unwrap_or_default();
        let _ = self.bus.client.publish_with_headers(reply, headers, payload).await;
        // The agent discards a parcel that it has read, but it may have stopped waiting.
        if let Some(Letter { content: parcel @ Content::Parcel { .. }, .. }) = answer {
            tokio::time::sleep(ANSWER_LIFETIME).await;
            self.bus.discard(parcel);
        }
    }

    async fn answer(self: &Arc<Self>, attempt: Attempt, question: Question) -> Result<Letter> {
        let (shared, hosted) = (Arc::clone(self), self.hosted(&attempt).context("it is not here")?);
        let write = move || match question {
            Question::Activity => shared.bus.draft(&hosted.monitor.activity()),
            Question::Mappings(selection) => shared.bus.draft(&hosted.monitor.page(&selection)),
            Question::Trace => {
                let mut draft = shared.bus.draft(&())?;
                hosted.monitor.write_trace(&mut draft).map(|()| draft)
            }
        };
        let content = self.bus.seal(tokio::task::spawn_blocking(write).await??).await?;
        Ok(Letter { attempt, number: Letter::FIRST, content })
    }
}
