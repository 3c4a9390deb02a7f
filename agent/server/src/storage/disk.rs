//! Removing, measuring and syncing folders that a guest has made.
//!
//! Such a folder may be nested to any depth and hold any names, so nothing here recurses, builds a
//! whole path, or keeps a descriptor for each level.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Advice, AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat};

/// The least disk space that is counted for a file or a folder. Its inode and its name take room
/// even if it is empty.
pub const BLOCK_BYTES: u64 = 4096;
/// Past this many files, one sync of the whole file system is quicker than one for each.
const MAX_SINGLE_SYNCS: usize = 200;

fn open(parent: impl AsFd, name: impl rustix::path::Arg, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat(parent, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?)
}

fn kind(facts: &Stat) -> FileType {
    FileType::from_raw_mode(facts.st_mode)
}

fn names(folder: &OwnedFd) -> io::Result<Vec<CString>> {
    let names = Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| ![c".", c".."].contains(&name.as_c_str()));
    Ok(names)
}

/// Visits all that lies under `root`, each folder after its contents. It follows no link. Nothing
/// may move a folder meanwhile, since the way back up is `..`.
fn walk(
    root: &Path,
    mut visit: impl FnMut(BorrowedFd<'_>, &CStr, &Stat) -> io::Result<()>,
) -> io::Result<()> {
    let mut folder = open(CWD, root, OFlags::DIRECTORY)?;
    let mut unvisited = names(&folder)?;
    // For each level above: the folder that was entered there, and what else that level holds.
    let mut above = Vec::new();
    loop {
        if let Some(name) = unvisited.pop() {
            let facts = rustix::fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW)?;
            if kind(&facts) == FileType::Directory {
                folder = open(&folder, &name, OFlags::DIRECTORY)?;
                above.push((name, facts, std::mem::replace(&mut unvisited, names(&folder)?)));
            } else {
                visit(folder.as_fd(), &name, &facts)?;
            }
        } else if let Some((name, facts, siblings)) = above.pop() {
            (folder, unvisited) = (open(&folder, "..", OFlags::DIRECTORY)?, siblings);
            visit(folder.as_fd(), &name, &facts)?;
        } else {
            return Ok(());
        }
    }
}

/// Removes a file or a folder that is no longer needed. A failure is not returned, as it only costs
/// space.
pub fn remove(path: &Path) {
    let unlink = |parent: BorrowedFd<'_>, name: &CStr, facts: &Stat| {
        let is_folder = kind(facts) == FileType::Directory;
        let flags = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        Ok(rustix::fs::unlinkat(parent, name, flags)?)
    };
    let removed = fs::remove_file(path).or_else(|error| match error.kind() {
        io::ErrorKind::IsADirectory => walk(path, unlink).and_then(|()| fs::remove_dir(path)),
        _ => Err(error),
    });
    if let Some(error) = removed.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
        tracing::warn!(?path, %error, "cannot remove");
    }
}

/// What a folder holds.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// The blocks that it takes. A link to an upload takes none, as the upload is counted by itself.
    pub disk_bytes: u64,
    /// The sum of its files' lengths, which is more where they are sparse.
    pub file_bytes: u64,
    /// All its entries but folders.
    pub files: usize,
}

/// A folder that is missing holds nothing.
pub fn usage(root: &Path) -> Usage {
    let mut usage = Usage::default();
    let walked = walk(root, |_, _, facts| {
        let is_folder = kind(facts) == FileType::Directory;
        if is_folder || facts.st_nlink == 1 {
            usage.disk_bytes += BLOCK_BYTES.max(facts.st_blocks as u64 * 512);
        }
        if !is_folder {
            usage.file_bytes = usage.file_bytes.saturating_add(facts.st_size as u64);
            usage.files += 1;
        }
        Ok(())
    });
    let own_bytes = walked.and_then(|()| root.metadata()).map_or(0, |facts| facts.len());
    usage.disk_bytes += own_bytes.next_multiple_of(BLOCK_BYTES);
    usage
}

/// Makes a folder outlast a power cut, with all that it holds and with its own name.
pub fn sync(root: &Path) -> io::Result<()> {
    // This starts each file's writeback, so that all of them share one commit of the journal.
    let start_writing = |file| rustix::fs::fadvise(file, 0, None, Advice::DontNeed).or(Ok(()));
    if for_each_unsynced(root, start_writing)? > MAX_SINGLE_SYNCS {
        return Ok(rustix::fs::syncfs(File::open(root)?)?);
    }
    for_each_unsynced(root, rustix::fs::fsync)?;
    root.ancestors().take(2).try_for_each(sync_one)
}

/// Opens the first few files and folders that need a sync, and returns how many there are in all.
fn for_each_unsynced(root: &Path, act: fn(OwnedFd) -> rustix::io::Result<()>) -> io::Result<usize> {
    let mut count = 0;
    walk(root, |parent, name, facts| {
        // An upload was synced as it arrived, and a link to it is part of its folder.
        let is_own = kind(facts) == FileType::RegularFile && facts.st_nlink == 1;
        if is_own || kind(facts) == FileType::Directory {
            count += 1;
            if count <= MAX_SINGLE_SYNCS {
                act(open(parent, name, OFlags::RDONLY)?)?;
            }
        }
        Ok(())
    })?;
    Ok(count)
}

/// Syncs one file, or the names in one folder.
pub fn sync_one(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Whether a file system is so full that the agent's own records are in danger.
pub fn is_nearly_full(path: &Path) -> bool {
    rustix::fs::statvfs(path).is_ok_and(|facts| {
        let (free, total) = (facts.f_bavail * facts.f_frsize, facts.f_blocks * facts.f_frsize);
        free < (total / 8).min(64 << 20)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_of_any_depth_is_measured_and_removed_and_no_link_is_followed() {
        let scratch = tempfile::tempdir().unwrap();
        let [root, outside] = ["root", "outside"].map(|name| scratch.path().join(name));
        [&root, &outside].map(fs::create_dir).into_iter().for_each(Result::unwrap);
        fs::write(outside.join("kept"), [1; 100_000]).unwrap();
        let mut folder = open(CWD, &root, OFlags::DIRECTORY).unwrap();
        for _ in 0..20_000 {
            rustix::fs::mkdirat(&folder, "d", Mode::RWXU).unwrap();
            folder = open(&folder, "d", OFlags::DIRECTORY).unwrap();
        }
        rustix::fs::symlinkat(&outside, &folder, "link").unwrap();

        let Usage { disk_bytes, file_bytes, files } = usage(&root);
        assert!(disk_bytes >= 20_000 * BLOCK_BYTES && file_bytes < 100_000 && files == 1);
        remove(&root);
        assert!(!root.exists() && outside.join("kept").exists());
    }
}
