//! What a run leaves: its log, its report and its files.

use std::fs::File;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use offhost_sandbox::Report;
use serde::Deserialize;
use tokio_util::io::ReaderStream;
use utoipa::IntoParams;

use super::Shared;
use super::requests::Paging;
use crate::access::Principal;
use crate::journal::{self, Piece};
use crate::layout::RunFolder;
use crate::model::{Content, FilePath, LogEntry, LogStream, OutputFile, Page, RunId};
use crate::runs::{Live, outputs};
use crate::{Agent, Result};

const BYTES: &str = "application/octet-stream";

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct LogQuery {
    /// Whether to go on until the run ends.
    #[serde(default)]
    follow: bool,
    /// The `next` of the last entry that was read.
    #[serde(default)]
    from: u64,
    /// One stream's bytes as they were written, instead of entries.
    stream: Option<LogStream>,
}

struct LogReader {
    agent: Arc<Agent>,
    who: Principal,
    folder: RunFolder,
    query: LogQuery,
    /// The run, for as long as more of its log is to be waited for.
    followed: Option<Arc<Live>>,
}

impl LogReader {
    async fn next(mut self) -> Result<Option<(Vec<u8>, Self)>> {
        loop {
            let growth = self.followed.as_ref().map(|live| live.journal.watch());
            let pieces = journal::read(&self.folder.0, self.query.from)?;
            if let Some(last) = pieces.last() {
                self.agent.check_still_valid(&self.who)?;
                self.query.from = last.next;
                return Ok(Some((
                    pieces.into_iter().flat_map(|piece| self.encode(piece)).collect(),
                    self,
                )));
            }
            let Some((live, mut growth)) = self.followed.clone().zip(growth) else {
                return Ok(None);
            };
            if live.settled.run_until_cancelled(growth.changed()).await.is_none() {
                self.followed = None;
            }
        }
    }

    fn encode(&self, Piece { stream, bytes, next }: Piece) -> Vec<u8> {
        match self.query.stream {
            Some(wanted) if wanted == stream.into() => bytes,
            Some(_) => Vec::new(),
            None => {
                let entry =
                    LogEntry { stream: stream.into(), next, content: Content::inline(bytes) };
                [serde_json::to_vec(&entry).expect("an entry has only text keys"), vec![b'\n']]
                    .concat()
            }
        }
    }
}

/// Streams a run's log, as one `LogEntry` to a line.
#[utoipa::path(
    get, path = "/v1/runs/{id}/log", tag = "runs", params(("id" = u64, Path), LogQuery),
    responses((status = OK, content((LogEntry = "application/x-ndjson"), (String = "application/octet-stream"))))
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
    let reader = LogReader { folder: agent.layout.run(id), agent, who, query, followed };
    Ok((
        [(CONTENT_TYPE, kind)],
        Body::from_stream(futures_util::stream::try_unfold(reader, LogReader::next)),
    )
        .into_response())
}

fn folder_of_finished(who: &Principal, agent: &Agent, id: RunId) -> Result<RunFolder> {
    require!(who.run(agent, id)?.status.is_final(), Conflict, "run {id} has not ended yet");
    Ok(agent.layout.run(id))
}

pub fn send(file: File, kind: &'static str) -> Result<Response> {
    let length = file.metadata()?.len().to_string();
    let body =
        Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from(file), 256 << 10));
    Ok(([(CONTENT_TYPE, kind), (CONTENT_LENGTH, &length)], body).into_response())
}

/// Gives a finished run's report.
#[utoipa::path(get, path = "/v1/runs/{id}/report", tag = "runs", params(("id" = u64, Path)), responses((status = OK, body = Report)))]
pub async fn get_report(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
) -> Result<Response> {
    let file = File::open(folder_of_finished(&who, &agent, id)?.report());
    send(
        file.map_err(|_| problem!(NotFound, "the report of run {id} could not be stored"))?,
        "application/json",
    )
}

/// Lists the files that a finished job left in `/out`.
#[utoipa::path(get, path = "/v1/runs/{id}/files", tag = "runs", params(("id" = u64, Path), Paging), responses((status = OK, body = Page<OutputFile>)))]
pub async fn list_files(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
    Query(page): Query<Paging>,
) -> Result<Json<Page<OutputFile>>> {
    let folder = folder_of_finished(&who, &agent, id)?;
    let mut files = agent.blocking(move |_| Ok(outputs::list(&folder))).await?;
    files.retain(|file| file.path.as_str() > page.after());
    Ok(Json(Page::new(files, page.limit()?, |file| file.path.to_string())))
}

#[derive(Deserialize, IntoParams)]
pub struct FileQuery {
    /// Its path within `/out`.
    path: FilePath,
}

/// Gives one of those files.
#[utoipa::path(
    get, path = "/v1/runs/{id}/file", tag = "runs", params(("id" = u64, Path), FileQuery),
    responses((status = OK, body = String, content_type = "application/octet-stream"))
)]
pub async fn get_file(
    who: Principal,
    State(agent): Shared,
    Path(id): Path<RunId>,
    Query(FileQuery { path }): Query<FileQuery>,
) -> Result<Response> {
    let file = outputs::open(&folder_of_finished(&who, &agent, id)?, &path);
    send(file.ok_or_else(|| problem!(NotFound, "run {id} left no file `{path}`"))?, BYTES)
}
