//! Messages of any size about one attempt: a line of JSON, and then a body.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, Write};

use anyhow::{Context, Result, ensure};
use async_nats::{HeaderMap, Message};
use axum::body::Bytes;
use offhost_api::Size;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::{SpooledData, SpooledTempFile};

use super::connection::to_json;
use super::{Attempt, Bus, PIECE_BYTES, Shelf};
use crate::storage::random_name;

/// Half of what NATS allows by default.
const MAX_INLINE_BYTES: usize = 512 << 10;
/// As much as a worker's message may have.
const MAX_HEAD_BYTES: u64 = 64 << 20;

const ATTEMPT: &str = "Offhost-Attempt";
const NUMBER: &str = "Offhost-Number";
const PARCEL: &str = "Offhost-Parcel";
const PIECES: &str = "Offhost-Pieces";

/// A letter's content while it is being written.
pub type Draft = SpooledTempFile;

/// A letter's content as it is read.
pub type Body = Box<dyn BufRead + Send>;

#[derive(Clone)]
pub enum Content {
    Inline(Bytes),
    Parcel { name: String, pieces: u64 },
}

pub struct Letter {
    pub attempt: Attempt,
    /// Each side counts its letters about an attempt, so that the other can drop repeats.
    pub number: u64,
    pub content: Content,
}

impl Letter {
    /// The number of an attempt's first letter. The agent's first is the order to start.
    pub const FIRST: u64 = 1;

    pub fn from_message(message: &Message) -> Option<Self> {
        let header = |name: &str| Some(message.headers.as_ref()?.get(name)?.to_string());
        let content = match header(PARCEL) {
            Some(name) => Content::Parcel { name, pieces: header(PIECES)?.parse().ok()? },
            None => Content::Inline(message.payload.clone()),
        };
        Some(Self {
            attempt: Attempt(header(ATTEMPT)?),
            number: header(NUMBER)?.parse().ok()?,
            content,
        })
    }

    pub fn to_message(&self) -> (HeaderMap, Bytes) {
        let mut headers = HeaderMap::new();
        headers.insert(ATTEMPT, self.attempt.0.as_str());
        headers.insert(NUMBER, self.number.to_string());
        match &self.content {
            Content::Inline(bytes) => (headers, bytes.clone()),
            Content::Parcel { name, pieces } => {
                headers.insert(PARCEL, name.as_str());
                headers.insert(PIECES, pieces.to_string());
                (headers, Bytes::new())
            }
        }
    }
}

/// Discards a parcel whose upload fails or is given up.
struct Unfinished<'a>(&'a Bus, Option<Content>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.1.take().into_iter().for_each(|parcel| self.0.discard(parcel));
    }
}

impl Bus {
    pub fn draft(&self, head: &impl Serialize) -> io::Result<Draft> {
        let most = MAX_INLINE_BYTES.min(self.client.max_payload() / 2);
        let mut draft = tempfile::spooled_tempfile_in(most, &self.scratch);
        draft.write_all(&to_json(head))?;
        draft.write_all(b"\n").map(|()| draft)
    }

    /// Puts a large draft in the object store.
    pub async fn seal(&self, draft: Draft) -> Result<Content> {
        let file = match draft.into_inner() {
            SpooledData::InMemory(bytes) => return Ok(Content::Inline(bytes.into_inner().into())),
            SpooledData::OnDisk(file) => file,
        };
        let (length, most) = (Size(file.metadata()?.len()), self.largest_parcel);
        ensure!(length <= most, "{length} is more than the {most} that NATS has room for");
        let (name, pieces) = (random_name(), length.0.div_ceil(PIECE_BYTES as u64));
        let mut unfinished = Unfinished(self, Some(Content::Parcel { name: name.clone(), pieces }));
        for piece in 0..pieces {
            let bytes = Shelf::cut(&file, piece)?;
            let put = self.retry(|| self.parcels.put(&name, piece, &bytes)).await;
            put.context("NATS does not take it")?;
        }
        unfinished.1 = None;
        Ok(Content::Parcel { name, pieces })
    }

    /// Returns once a stream has the letter, however long that takes.
    pub async fn post(&self, subject: &str, letter: &Letter) {
        let publish = || async {
            let (headers, payload) = letter.to_message();
            Ok(self
                .jetstream
                .publish_with_headers(subject.to_owned(), headers, payload)
                .await?
                .await?)
        };
        while let Err(error) = self.retry(publish).await {
            tracing::warn!(attempt = %letter.attempt, "NATS does not take a message: {error:#}");
        }
    }

    /// Returns the head, and the rest.
    pub async fn open<T: DeserializeOwned>(&self, content: &Content) -> Result<(T, Body)> {
        let mut body: Body = match content {
            Content::Inline(bytes) => Box::new(Cursor::new(bytes.clone())),
            Content::Parcel { name, pieces } => {
                Box::new(BufReader::new(self.collect(name, *pieces).await?))
            }
        };
        let mut head = Vec::new();
        body.by_ref().take(MAX_HEAD_BYTES).read_until(b'\n', &mut head)?;
        Ok((serde_json::from_slice(&head).context("a message makes no sense")?, body))
    }

    async fn collect(&self, name: &str, pieces: u64) -> Result<File> {
        let mut file = tempfile::tempfile_in(&self.scratch)?;
        for piece in 0..pieces {
            let get =
                || async { self.parcels.get(name, piece).await?.context("NATS no longer has it") };
            let bytes = self.retry(get).await?;
            tokio::task::block_in_place(|| file.write_all(&bytes))?;
        }
        Ok(file.rewind().map(|()| file)?)
    }

    /// Frees the room of a letter that will not be opened again, and does not wait.
    pub fn discard(&self, content: Content) {
        if let Content::Parcel { name, pieces } = content {
            tokio::spawn(self.parcels.clone().remove(name, pieces));
        }
    }
}
