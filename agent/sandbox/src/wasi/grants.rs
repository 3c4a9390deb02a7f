//! The folders that a run was granted, and what its guest has looked for outside them.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use wasmtime::{Caller, Linker, Result};
use wasmtime_wasi::p1::types::Errno;
use wasmtime_wasi::p1::wasi_snapshot_preview1 as calls;
use wiggle::{GuestMemory, GuestPtr};

use super::{MODULE, enter};
use crate::Folder;
use crate::host::State;

/// Linux's `PATH_MAX`.
const MAX_PATH_BYTES: usize = 4096;
/// The descriptor of the first granted folder. The others follow it.
const FIRST_FOLDER: i32 = 3;

pub struct Grants {
    is_empty: bool,
    /// The descriptor of the machine's own root, if that is granted.
    machine_root: Option<i32>,
    miss: Option<Miss>,
}

enum Miss {
    /// The latest path that the guest has reported.
    Path(String),
    /// Nothing is granted, and the guest has asked what is.
    AnyPath,
}

impl Grants {
    pub fn new(folders: &[Folder]) -> Self {
        let root = folders.iter().position(|folder| folder.host == Path::new("/"));
        let machine_root = root.map(|index| FIRST_FOLDER + index as i32);
        Self { is_empty: folders.is_empty(), machine_root, miss: None }
    }

    pub fn note_miss(&mut self, path: &[u8]) {
        let path = String::from_utf8_lossy(&path[..path.len().min(MAX_PATH_BYTES)]);
        self.miss = Some(Miss::Path(path.into_owned()));
    }

    /// What to tell the user of a guest that has failed. `setting` is what grants a folder.
    pub fn advice(&self, setting: &str) -> Option<String> {
        Some(match self.miss.as_ref()? {
            Miss::Path(path) => format!(
                "the guest looked for `{path}`, which no granted folder holds; {setting} {} grants it",
                grant_for(path)
            ),
            Miss::AnyPath => format!(
                "the guest looked for a file, and no folder is granted; {setting} HOST::GUEST grants one"
            ),
        })
    }
}

/// The grant under which a path means to a guest what it means to the user's shell.
fn grant_for(path: &str) -> String {
    let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
    let below_root = folder.split('/').skip_while(|&part| part == "..").collect::<Vec<_>>();
    match path.split('/').next() {
        Some("") if folder.is_empty() => path.to_owned(),
        Some("") => folder.to_owned(),
        Some("..") if !folder.is_empty() => format!("{folder}::/{}", below_root.join("/")),
        Some("..") => "..::/".to_owned(),
        _ => ".::/".to_owned(),
    }
}

/// wasmtime refuses to read a link to an absolute path, as that tells of files outside the folder.
/// No file is outside the machine's root.
#[expect(clippy::too_many_arguments, reason = "WASI chooses them")]
pub async fn path_readlink(
    state: &mut State,
    memory: &mut GuestMemory<'_>,
    folder: i32,
    path: i32,
    length: i32,
    target: i32,
    capacity: i32,
    filled: i32,
) -> Result<i32> {
    let wasi = &mut state.wasi;
    let errno =
        calls::path_readlink(wasi, memory, folder, path, length, target, capacity, filled).await?;
    if errno != Errno::Perm as i32 || state.grants.machine_root != Some(folder) {
        return Ok(errno);
    }
    let link =
        Path::new("/").join(&*memory.as_cow_str(GuestPtr::new((path as u32, length as u32)))?);
    let Ok(found) = link.read_link() else { return Ok(errno) };
    let bytes = found.as_os_str().as_bytes();
    let count = (bytes.len() as u32).min(capacity as u32);
    memory.copy_from_slice(&bytes[..count as usize], GuestPtr::new((target as u32, count)))?;
    memory.write(GuestPtr::<u32>::new(filled as u32), count)?;
    Ok(Errno::Success as i32)
}

/// wasi-libc, which wasm32 guests use, refuses a path outside the grants by itself. But it asks for
/// the grants only once it has a path to look for, and that much shows.
pub fn define(linker: &mut Linker<State>) -> Result<()> {
    let describe_grant = |mut caller: Caller<'_, State>, folder, result| {
        let (bytes, State { wasi, grants, .. }) = enter(&mut caller)?;
        if grants.is_empty {
            grants.miss.get_or_insert(Miss::AnyPath);
        }
        calls::fd_prestat_get(wasi, &mut GuestMemory::Unshared(bytes), folder, result)
    };
    linker.func_wrap(MODULE, "fd_prestat_get", describe_grant).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advised_grant_holds_the_path() {
        for (path, grant) in [
            ("deck.in", ".::/"),
            ("data/deck.in", ".::/"),
            ("/data/small/deck.in", "/data/small"),
            ("/data", "/data"),
            ("../../data/deck.in", "../../data::/data"),
            ("../deck.in", "..::/"),
        ] {
            assert_eq!(grant_for(path), grant);
        }
    }
}
