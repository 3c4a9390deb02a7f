//! Sends local files to an agent, unless it has them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use offhost_api::{Code, Digest, FilePath, Problem};
use ureq::SendBody;
use ureq::http::Method;
use walkdir::WalkDir;

use super::connection::Client;
use crate::console::Plain;

const PROGRESS_FROM_BYTES: u64 = 4 << 20;
/// The agent's own limit, so that a wrong folder is refused before it is sent.
const MAX_FILES: usize = 10_000;

/// A small upload mostly waits, for the network and then for the agent's disk.
const SENDERS: usize = 8;

/// Local files by the paths under which a guest will see them.
#[derive(Default)]
pub struct FileSet {
    files: BTreeMap<FilePath, PathBuf>,
    pub empty_folders: BTreeSet<FilePath>,
}

impl FileSet {
    /// Adds a file, or a folder with all that it holds, under its own name.
    pub fn add(&mut self, path: &Path) -> Result<()> {
        let real = path.canonicalize().with_context(|| format!("cannot read {path:?}"))?;
        let name = Path::new(path.file_name().or(real.file_name()).unwrap_or_default());
        for entry in WalkDir::new(path).follow_links(true) {
            let entry = entry.map_err(|error| anyhow!("{error}"))?;
            let is_folder = entry.file_type().is_dir();
            if is_folder && entry.path().read_dir().map_or(true, |mut all| all.next().is_some()) {
                continue;
            }
            let seen: PathBuf = name.iter().chain(entry.path().strip_prefix(path)?).collect();
            let seen = seen
                .to_str()
                .with_context(|| format!("the name of {:?} is not UTF-8", entry.path()))?;
            let seen: FilePath = seen.parse().map_err(anyhow::Error::msg)?;
            if is_folder {
                self.empty_folders.insert(seen);
                continue;
            }
            ensure!(!self.files.contains_key(&seen), "two files would both be seen as `{seen}`");
            ensure!(self.files.len() < MAX_FILES, "there may be {MAX_FILES} files");
            self.files.insert(seen, entry.into_path());
        }
        Ok(())
    }

    pub fn upload(self, client: &Client) -> Result<BTreeMap<FilePath, Digest>> {
        let (senders, waiting) = (self.files.len().min(SENDERS), Mutex::new(self.files));
        let next = || waiting.lock().expect("no sender panics").pop_first();
        let send = || -> Result<Vec<_>> {
            let sent =
                std::iter::from_fn(next).map(|(seen, path)| Ok((seen, client.upload_path(&path)?)));
            // The others need not go on after a failure.
            sent.collect::<Result<_>>().inspect_err(|_| std::iter::from_fn(next).for_each(drop))
        };
        thread::scope(|scope| {
            let senders: Vec<_> = (0..senders).map(|_| scope.spawn(send)).collect();
            let mut digests = BTreeMap::new();
            for sender in senders {
                digests.extend(sender.join().expect("no sender panics")?);
            }
            Ok(digests)
        })
    }
}

impl Client {
    pub fn upload_path(&self, path: &Path) -> Result<Digest> {
        let facts = path.metadata().with_context(|| format!("cannot read {path:?}"))?;
        ensure!(facts.is_file(), "{path:?} is not a regular file");
        let file = File::open(path).with_context(|| format!("cannot read {path:?}"))?;
        self.upload(&file, &path.display().to_string())
    }

    pub fn upload(&self, mut file: &File, name: &str) -> Result<Digest> {
        let length = file.metadata()?.len();
        file.rewind()?;
        let digest =
            Digest::of_reader(progress("reading", name, length).wrap_read(file.take(length)))?;
        let path = format!("blobs/{digest}");
        match self.get::<serde_json::Value>(&path) {
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|problem: &Problem| problem.code == Code::NotFound) => {}
            known => return known.map(|_| digest),
        }
        file.rewind()?;
        let mut reader = progress("sending", name, length).wrap_read(file.take(length));
        // Asking first lets a refusal arrive, where the agent would otherwise hang up in mid-body.
        let request = self
            .request(Method::PUT, &path)
            .header("Content-Length", length)
            .header("Expect", "100-continue");
        self.send(request, SendBody::from_reader(&mut reader))?.body_mut().read_to_vec()?;
        Ok(digest)
    }
}

/// It shows only on a terminal.
fn progress(doing: &str, name: &str, length: u64) -> ProgressBar {
    if length < PROGRESS_FROM_BYTES {
        return ProgressBar::hidden();
    }
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}");
    static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
    let bar = BARS.add(ProgressBar::new(length)).with_style(style.expect("the template is valid"));
    bar.with_message(format!("{doing} {:.40}", Plain(name).to_string()))
        .with_finish(ProgressFinish::AndClear)
}
