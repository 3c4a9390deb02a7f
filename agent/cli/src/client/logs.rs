//! `offhost logs`.

use std::io::{self, BufRead, BufReader};

use anyhow::{Context, Result, bail};
use clap::Args;
use offhost_api::{LogEntry, Name, Run, RunId, RunKind};
use offhost_sandbox::{Log, Stop};

use super::connection::{Client, Remote};
use crate::console::{self, Console};

#[derive(Args)]
pub struct Logs {
    /// A run's number, or a deployment for its latest job or instance
    run: Name,
    /// Go on until the run ends
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Logs {
    pub fn execute(self) -> Result<()> {
        let client = self.remote.connect()?;
        let id = client.run_named(&self.run)?;
        if !self.remote.json {
            return client.print_log(id, self.follow).map(drop);
        }
        let print = |entry| console::print(&(serde_json::to_string(&entry)? + "\n")).map(|()| true);
        client.read_log(id, self.follow, print).map(drop)
    }
}

impl Client {
    pub fn wait(&self, id: RunId) -> Result<Run> {
        let run: Run = self.get(&format!("runs/{id}"))?;
        if run.status.is_final() { Ok(run) } else { self.get(&format!("runs/{id}?wait=true")) }
    }

    /// Returns whether the log was read to its end, and not given up by the reader of stdout.
    pub fn print_log(&self, id: RunId, follow: bool) -> Result<bool> {
        self.read_log(id, follow, |entry| {
            match Console.write(entry.stream, &entry.into_bytes(), &Stop::default()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
                written => Ok(written.map(|()| true)?),
            }
        })
    }

    /// Returns each entry to `take` while that returns true, and returns whether it had them all.
    fn read_log(
        &self,
        id: RunId,
        follow: bool,
        mut take: impl FnMut(LogEntry) -> Result<bool>,
    ) -> Result<bool> {
        let mut from = 0;
        // The agent hangs up on a reader that stalls, as one does behind a pager.
        'resume: loop {
            let (route, started_at) = (format!("runs/{id}/log?follow={follow}&from={from}"), from);
            for line in BufReader::new(self.open(&route)?.into_reader()).lines() {
                let entry: LogEntry = match line {
                    Ok(line) => serde_json::from_str(&line)?,
                    Err(_) if from > started_at => continue 'resume,
                    Err(error) => bail!("the connection to the agent was lost: {error}"),
                };
                from = entry.next;
                if !take(entry)? {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
    }

    /// A run's number, or a deployment's name for its latest job or instance.
    pub fn run_named(&self, deployment: &Name) -> Result<RunId> {
        if let Ok(id) = deployment.as_str().parse() {
            return Ok(id);
        }
        let latest = |filter| {
            self.list::<Run>("runs", &format!("deployment={deployment}&{filter}"), 1)
                .map(|mut runs| runs.pop())
        };
        let run = match latest("")? {
            Some(run) if run.kind == RunKind::Request => latest("kind=instance&")?,
            run => run,
        };
        run.map(|run| run.id).with_context(|| format!("there is no run of `{deployment}`"))
    }
}
