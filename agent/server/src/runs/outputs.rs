//! The files that a job leaves. A guest made them, so nothing about them is taken on trust.

use std::fs::{self, File};

use offhost_sandbox::{Report, RunStatus};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use walkdir::WalkDir;

use crate::layout::{self, RunFolder};
use crate::model::{FilePath, OutputFile, Size};

/// What a file or folder takes on disk, even if it is empty.
const BLOCK_BYTES: u64 = 4096;

/// Each entry that is not a folder; `None` for one that cannot be fetched.
fn walk(folder: &RunFolder) -> impl Iterator<Item = Option<OutputFile>> {
    let root = folder.outputs();
    let entries = WalkDir::new(&root).min_depth(1).into_iter();
    let files =
        entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir()));
    files.map(move |entry| {
        let entry = entry.ok().filter(|entry| entry.file_type().is_file())?;
        let path = entry.path().strip_prefix(&root).ok()?.to_str()?.parse().ok()?;
        Some(OutputFile { path, bytes: entry.metadata().ok()?.len() })
    })
}

/// In order of path.
pub fn list(folder: &RunFolder) -> Vec<OutputFile> {
    let mut files: Vec<_> = walk(folder).flatten().collect();
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files
}

/// Checks the files once the guest has ended, and gives the bytes that are kept.
pub fn settle(folder: &RunFolder, limit: Size, report: &mut Report) -> u64 {
    if fs::remove_dir(folder.outputs()).is_ok() || !folder.outputs().exists() {
        return 0;
    }
    let files: Vec<_> = walk(folder).collect();
    let bytes = files.iter().flatten().map(|file| file.bytes).fold(0, u64::saturating_add);
    let unfit = files.iter().filter(|file| file.is_none()).count();
    if unfit > 0 {
        report
            .warnings
            .push(format!("{unfit} output files cannot be fetched, for their kind, depth or name"));
    }
    if bytes <= limit.0 {
        return bytes + BLOCK_BYTES * WalkDir::new(folder.outputs()).into_iter().count() as u64;
    }
    layout::remove(&folder.outputs());
    if report.status == RunStatus::Exited {
        report.message = Some(format!(
            "its output files have {}, over {limit}; limits.output sets the limit",
            Size(bytes)
        ));
        (report.status, report.exit_code) = (RunStatus::Failed, None);
    }
    0
}

pub fn open(folder: &RunFolder, path: &FilePath) -> Option<File> {
    let (flags, beneath) =
        (OFlags::NONBLOCK | OFlags::CLOEXEC, ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS);
    let file = rustix::fs::openat2(
        File::open(folder.outputs()).ok()?,
        path.as_str(),
        flags,
        Mode::empty(),
        beneath,
    );
    file.map(File::from).ok().filter(|file| file.metadata().is_ok_and(|facts| facts.is_file()))
}
