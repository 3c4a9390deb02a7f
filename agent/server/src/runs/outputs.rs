//! The files that a job leaves. A guest made them, so nothing about them is taken on trust.

use std::fs::{self, File};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use walkdir::WalkDir;

use crate::storage::{RunFolder, disk};
use offhost_api::{FilePath, OutputFile, Report, Size, Status};

/// No [`FilePath`] has more levels.
const MAX_DEPTH: usize = 32;
/// Output up to this size is not to blame for a full disk.
const SMALL_BYTES: u64 = 1 << 20;

/// The files and empty folders that can be fetched.
fn entries(folder: &RunFolder) -> impl Iterator<Item = OutputFile> {
    let root = folder.outputs();
    let entries = WalkDir::new(&root).min_depth(1).max_depth(MAX_DEPTH).into_iter().flatten();
    entries.filter_map(move |entry| {
        let path = entry.path().strip_prefix(&root).ok()?.to_str()?.parse().ok()?;
        let is_folder =
            entry.file_type().is_dir() && entry.path().read_dir().ok()?.next().is_none();
        let bytes =
            if is_folder { 0 } else { entry.metadata().ok().filter(|it| it.is_file())?.len() };
        Some(OutputFile { path, bytes, is_folder })
    })
}

/// The same in order of path.
pub fn list(folder: &RunFolder) -> Vec<OutputFile> {
    let mut files: Vec<_> = entries(folder).collect();
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files
}

/// Whether no file comes after this one in [`list`]. It stops at the first that does.
pub fn is_last(folder: &RunFolder, path: &FilePath) -> bool {
    !entries(folder).any(|file| !file.is_folder && file.path > *path)
}

/// Checks the files once the guest has ended. A job whose files cannot all be had fails.
pub fn settle(folder: &RunFolder, limit: Size, report: &mut Report) {
    let root = folder.outputs();
    if fs::remove_dir(&root).is_ok() || !root.exists() {
        return;
    }
    let usage = disk::usage(&root);
    let trouble = if usage.file_bytes > limit.0 {
        disk::remove(&root);
        let bytes = Size(usage.file_bytes);
        format!("its output files have {bytes}, over {limit}; limits.output sets the limit")
    } else if usage.disk_bytes > SMALL_BYTES && disk::is_nearly_full(&root) {
        disk::remove(&root);
        format!("the agent's disk is full, so its {} of files were removed", Size(usage.disk_bytes))
    } else {
        let listed = entries(folder).filter(|file| !file.is_folder).count();
        match usage.files.saturating_sub(listed) {
            0 => return,
            unfit => format!(
                "{unfit} of its output files cannot be fetched, as they are links or their paths are \
                 over 1024 bytes or {MAX_DEPTH} levels"
            ),
        }
    };
    match report.status {
        Status::Exited => report.overrule(Status::Failed, trouble),
        _ => report.warnings.push(trouble),
    }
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
