//! What a run leaves: its log, its report and its files.

use std::fs::File;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use tokio_util::io::ReaderStream;

use super::requests::Shared;
use super::responses::{Binary, JSON, to_json};
use crate::Result;
use crate::access::Principal;
use crate::agent::Agent;
use crate::journal::{self, Piece};
use crate::runs::FETCHING_TIME;
use crate::runs::{Live, outputs};
use crate::storage::RunFolder;
use offhost_api::queries::{FileQuery, FilesQuery, LogQuery, Paging};
use offhost_api::{LogEntry, OutputFile, Page, Report, RunId, Stream};

const BYTES: &str = "application/octet-stream";
/// A download that no one reads holds a few pieces of this size.
const PIECE_BYTES: usize = 32 << 10;

struct LogReader {
    agent: Arc<Agent>,
    who: Principal,
    id: RunId,
    query: LogQuery,
    /// The live run, while its log is being followed.
    followed: Option<Arc<Live>>,
}

impl LogReader {
    async fn next(mut self) -> Result<Option<(Bytes, Self)>> {
        loop {
            let growth = self.followed.as_ref().map(|live| live.journal.watch());
            let (folder, LogQuery { from, stream, .. }) =
                (self.agent.storage.layout.run(self.id), self.query);
            let read = move |_: &_| {
                let pieces = journal::read(&folder.0, from)?;
                let next = pieces.last().map(|last| last.next);
                Ok((pieces.into_iter().flat_map(|piece| encode(piece, stream)).collect(), next))
            };
            if let (bytes, Some(next)) = self.who.render(&self.agent, read).await? {
                self.agent.tokens.check_still_valid(&self.who)?;
                self.query.from = next;
                return Ok(Some((bytes, self)));
            }
            let Some((live, mut growth)) = self.followed.clone().zip(growth) else {
                self.note_end();
                return Ok(None);
            };
            if live.settled.run_until_cancelled(growth.changed()).await.is_none() {
                self.followed = None;
            }
        }
    }

    /// The log is the whole result of a run that left no files.
    fn note_end(&self) {
        let is_whole = self.query.stream != Some(Stream::Stderr)
            && !self.agent.storage.layout.run(self.id).outputs().exists();
        if is_whole {
            note_fetched(&self.who, &self.agent, self.id);
        }
    }
}

/// A run counts as fetched only when its owner reads it, and not when a viewer does.
fn note_fetched(who: &Principal, agent: &Agent, id: RunId) {
    if who.run(agent, id).is_ok_and(|run| run.status.is_final() && run.owner == *who.name()) {
        agent.runs.note_fetched(id, FETCHING_TIME);
    }
}

fn encode(Piece { stream, bytes, next }: Piece, wanted: Option<Stream>) -> Vec<u8> {
    match wanted {
        Some(wanted) if wanted == stream => bytes,
        Some(_) => Vec::new(),
        None => {
            let entry = LogEntry::new(stream, next, bytes);
            [to_json(&entry), vec![b'\n']].concat()
        }
    }
}

/// Streams a run's log, as one `LogEntry` to a line.
#[utoipa::path(
    get, path = "/v1/runs/{id}/log", tag = "runs", params(("id" = u64, Path), LogQuery),
    responses((status = OK, content((LogEntry = "application/x-ndjson"), (inline(Binary) = "application/octet-stream"))))
)]
pub async fn get_log(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
    Query(query): Query<LogQuery>,
) -> Result<Response> {
    who.run(&agent, id)?;
    let kind = if query.stream.is_some() { BYTES } else { "application/x-ndjson" };
    let followed = agent.runs.get(id).filter(|_| query.follow);
    let reader = LogReader { agent, who, id, query, followed };
    Ok((
        [(CONTENT_TYPE, kind)],
        Body::from_stream(futures_util::stream::try_unfold(reader, LogReader::next)),
    )
        .into_response())
}

fn folder_of_finished(who: &Principal, agent: &Agent, id: RunId) -> Result<RunFolder> {
    require!(who.run(agent, id)?.status.is_final(), Conflict, "run {id} has not ended yet");
    Ok(agent.storage.layout.run(id))
}

pub fn send(file: File, kind: &'static str) -> Result<Response> {
    send_then(file, kind, || ())
}

/// Calls `when_read` as the last of the file goes out, and not if the reader gives up before.
pub fn send_then(
    file: File,
    kind: &'static str,
    when_read: impl FnOnce() + Send + 'static,
) -> Result<Response> {
    let length = file.metadata()?.len();
    let (mut left, mut when_read) = (length, Some(when_read));
    let mut count = move |bytes: usize| {
        left = left.saturating_sub(bytes as u64);
        if let Some(when_read) = when_read.take_if(|_| left == 0) {
            when_read();
        }
    };
    count(0);
    let pieces = ReaderStream::with_capacity(tokio::fs::File::from(file), PIECE_BYTES);
    let body =
        Body::from_stream(pieces.inspect(move |piece| count(piece.as_ref().map_or(0, Bytes::len))));
    Ok(([(CONTENT_TYPE, kind), (CONTENT_LENGTH, &length.to_string())], body).into_response())
}

/// Gives a finished run's report.
#[utoipa::path(get, path = "/v1/runs/{id}/report", tag = "runs", params(("id" = u64, Path)), responses((status = OK, body = Report)))]
pub async fn get_report(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
) -> Result<Response> {
    let file = File::open(folder_of_finished(&who, &agent, id)?.report());
    send(file.map_err(|_| problem!(NotFound, "the report of run {id} could not be stored"))?, JSON)
}

/// Lists the files that a finished job left in `/out`.
#[utoipa::path(get, path = "/v1/runs/{id}/files", tag = "runs", params(("id" = u64, Path), FilesQuery, Paging), responses((status = OK, body = Page<OutputFile>)))]
pub async fn list_files(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
    Query(FilesQuery { folders }): Query<FilesQuery>,
    Query(page): Query<Paging>,
) -> Result<Response> {
    who.answer(&agent, move |agent, who| {
        let folder = folder_of_finished(who, agent, id)?;
        let mut files = outputs::list(&folder);
        // It may have been removed meanwhile, or before a power cut that brought its row back.
        require!(folder.0.exists(), NotFound, "run {id} is no longer kept");
        if files.iter().all(|file| file.is_folder) && !files.is_empty() {
            note_fetched(who, agent, id);
        }
        files.retain(|file| (folders || !file.is_folder) && file.path.as_str() > page.after());
        Ok(Page::new(files, page.limit()?, |file| file.path.to_string()))
    })
    .await
}

/// Gives one of those files. Once its owner has had the last of them, the run counts as fetched.
#[utoipa::path(
    get, path = "/v1/runs/{id}/file", tag = "runs", params(("id" = u64, Path), FileQuery),
    responses((status = OK, body = inline(Binary), content_type = "application/octet-stream"))
)]
pub async fn get_file(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
    Query(FileQuery { path }): Query<FileQuery>,
) -> Result<Response> {
    let folder = folder_of_finished(&who, &agent, id)?;
    let open = move || {
        let file = outputs::open(&folder, &path);
        let file = file.ok_or_else(|| problem!(NotFound, "run {id} left no file `{path}`"))?;
        Ok((file, outputs::is_last(&folder, &path)))
    };
    let (_, (file, is_last)) = who.allowance().work(&agent.tasks, open).await?;
    send_then(file, BYTES, move || {
        if is_last {
            note_fetched(&who, &agent, id);
        }
    })
}
