//! The host folders that the operator allows deployments to be granted.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, ensure};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::{Result, Root};
use offhost_api::{Folder, FolderGrant};

pub struct Roots {
    pub listed: Vec<Root>,
    /// In the same order.
    opened: Vec<File>,
}

impl Roots {
    pub fn open(roots: &[Root], state: &Path) -> anyhow::Result<Self> {
        let open = |root: &Root| {
            let real = root.path.canonicalize()?;
            ensure!(real.is_dir(), "it is not a folder");
            ensure!(
                !state.starts_with(&real) && !real.starts_with(state),
                "it overlaps the agent's state"
            );
            Ok((Root { path: std::path::absolute(&root.path)?, ..root.clone() }, File::open(real)?))
        };
        let opened = roots
            .iter()
            .map(|root| open(root).with_context(|| format!("cannot allow {:?}", root.path)));
        opened.collect::<anyhow::Result<_>>().map(|(listed, opened)| Self { listed, opened })
    }

    /// Opens a folder, so that no link or later renaming can lead out of its root. The path in the
    /// result is good while the file is kept.
    pub fn grant(&self, grant: &FolderGrant) -> Result<(Folder, OwnedFd)> {
        let folder = grant.folder();
        let host = &folder.host;
        let position = Root::allowing(&self.listed, &folder)?;
        let (root, opened) = (&self.listed[position], &self.opened[position]);

        let within = Path::new(".").join(host.strip_prefix(&root.path).unwrap_or(host));
        let (flags, beneath) = (
            OFlags::DIRECTORY | OFlags::CLOEXEC,
            ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS,
        );
        let file = rustix::fs::openat2(opened, within, flags, Mode::empty(), beneath).map_err(
            |error| match error {
                Errno::XDEV => problem!(Unusable, "{host:?} leads out of {:?}", root.path),
                _ => problem!(Unusable, "cannot open the folder {host:?}: {error}"),
            },
        )?;
        Ok((Folder { host: format!("/proc/self/fd/{}", file.as_raw_fd()).into(), ..folder }, file))
    }
}
