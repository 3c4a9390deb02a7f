//! `offhost logs` and `fetch`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use offhost_sandbox::{Log, Stop, Stream};
use offhost_server::model::{LogEntry, LogStream, Name, OutputFile, Run, RunId, RunKind};

use super::connection::{Client, Remote, escape};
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

#[derive(Args)]
#[command(mut_arg("output", |output| output.default_value(".")))]
pub struct Fetch {
    /// The run's number
    run: RunId,
    #[command(flatten)]
    downloads: Downloads,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub struct Downloads {
    /// Put the files that the job wrote into this folder
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Write the run's report to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Write its maps, copies and launches to this file, for Perfetto
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
}

impl Logs {
    pub fn execute(self) -> Result<()> {
        let client = self.remote.connect()?;
        let id = client.run_named(&self.run)?;
        if !self.remote.json {
            return client.print_log(id, self.follow).map(drop);
        }
        client.log_lines(id, self.follow)?.try_for_each(|line| console::print(&(line? + "\n")))
    }
}

impl Fetch {
    pub fn execute(self) -> Result<()> {
        let client = self.remote.connect()?;
        self.downloads.prepare()?;
        let files = self.downloads.fetch(&client, &client.wait(self.run)?)?;
        self.remote.show(&files, |files| {
            files.iter().map(|file| format!("{}\n", console::Plain(&file.path))).collect()
        })
    }
}

impl Downloads {
    /// Called first, so that a wrong path shows before a long run.
    pub fn prepare(&self) -> Result<()> {
        self.output.iter().try_for_each(|path| {
            fs::create_dir_all(path).with_context(|| format!("cannot make {path:?}"))
        })?;
        self.report.iter().chain(&self.trace).try_for_each(|path| {
            File::create(path).map(drop).with_context(|| format!("cannot write {path:?}"))
        })
    }

    pub fn fetch(&self, client: &Client, run: &Run) -> Result<Vec<OutputFile>> {
        let id = run.id;
        self.report
            .iter()
            .try_for_each(|path| client.download(&format!("runs/{id}/report"), path))?;
        self.trace
            .iter()
            .try_for_each(|path| client.download(&format!("runs/{id}/trace"), path))?;
        let files: Vec<OutputFile> = match run.kind {
            RunKind::Job => client.list(&format!("runs/{id}/files"), "", usize::MAX)?,
            RunKind::Instance | RunKind::Request => Vec::new(),
        };
        let Some(folder) = &self.output else {
            files.first().inspect(|file| {
                console::say(format_args!(
                    "the job wrote files, such as `{}`; `offhost fetch {id}` gets them",
                    file.path
                ))
            });
            return Ok(files);
        };
        for OutputFile { path, .. } in &files {
            client.download(
                &format!("runs/{id}/file?path={}", escape(path.as_str())),
                &folder.join(path.as_str()),
            )?;
        }
        Ok(files)
    }
}

impl Client {
    pub fn wait(&self, id: RunId) -> Result<Run> {
        let run: Run = self.get(&format!("runs/{id}"))?;
        if run.status.is_final() { Ok(run) } else { self.get(&format!("runs/{id}?wait=true")) }
    }

    /// Says whether the log was read to its end, and not given up by the reader of stdout.
    pub fn print_log(&self, id: RunId, follow: bool) -> Result<bool> {
        for line in self.log_lines(id, follow)? {
            let LogEntry { stream, content, .. } = serde_json::from_str(&line?)?;
            let stream = if stream == LogStream::Stdout { Stream::Out } else { Stream::Err };
            match Console.write(stream, &content.bytes().unwrap_or_default(), &Stop::default()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(false),
                written => written?,
            }
        }
        Ok(true)
    }

    fn log_lines(&self, id: RunId, follow: bool) -> Result<impl Iterator<Item = Result<String>>> {
        let lines =
            BufReader::new(self.open(&format!("runs/{id}/log?follow={follow}"))?.into_reader())
                .lines();
        Ok(lines.map(|line| {
            line.map_err(|error| anyhow!("the connection to the agent was lost: {error}"))
        }))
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

    fn download(&self, route: &str, path: &Path) -> Result<()> {
        let mut reader = self.open(route)?.into_reader();
        let folder = path.parent().unwrap_or(path);
        let copied = fs::create_dir_all(folder)
            .and_then(|()| io::copy(&mut reader, &mut File::create(path)?));
        copied.map(drop).with_context(|| format!("cannot fetch {path:?}"))
    }
}
