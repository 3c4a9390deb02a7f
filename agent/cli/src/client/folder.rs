//! A local folder that takes files whose names a guest has chosen.
//!
//! No link in it is followed, and a file appears whole or not at all.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use offhost_api::{FilePath, OutputFile};

pub struct Folder(PathBuf);

impl Folder {
    pub fn create(path: &Path) -> Result<Self> {
        fs::create_dir_all(path).with_context(|| format!("cannot make {path:?}"))?;
        Ok(Self(path.to_owned()))
    }

    /// Refuses an entry that would pass through a link, or replace what it may not.
    pub fn check(
        &self,
        OutputFile { path, is_folder, .. }: &OutputFile,
        overwrite: bool,
    ) -> Result<()> {
        let mut steps: Vec<_> = Path::new(path.as_str()).ancestors().collect();
        // The last ancestor is the folder itself, which the user may have named through a link.
        steps.pop();
        for (depth, step) in steps.into_iter().enumerate().rev() {
            let Some(facts) = self.facts(step)? else { break };
            ensure!(!facts.is_symlink(), "{step:?} is a link, and none is followed");
            if depth > 0 || *is_folder {
                ensure!(
                    facts.is_dir(),
                    "{step:?} is a file, and the job made a folder of that name"
                );
            } else {
                ensure!(
                    !facts.is_dir(),
                    "{step:?} is a folder, and the job wrote a file of that name"
                );
                ensure!(
                    overwrite,
                    "{step:?} exists; `offhost fetch` takes --overwrite, or another --output"
                );
            }
        }
        Ok(())
    }

    pub fn make_folder(&self, path: &FilePath) -> Result<()> {
        fs::create_dir_all(self.0.join(path.as_str()))
            .with_context(|| format!("cannot make `{path}`"))
    }

    /// A file that is overwritten is replaced, so the new one never inherits its right to execute.
    pub fn write(&self, path: &FilePath, mut contents: impl Read, overwrite: bool) -> Result<()> {
        let place = self.0.join(path.as_str());
        let folder = place.parent().unwrap_or(&self.0);
        let mut write = || -> io::Result<_> {
            fs::create_dir_all(folder)?;
            let mode = PermissionsExt::from_mode(0o666);
            let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
            io::copy(&mut contents, &mut file)?;
            Ok(if overwrite { file.persist(&place) } else { file.persist_noclobber(&place) }?)
        };
        write().map(drop).with_context(|| format!("cannot write `{path}`"))
    }

    fn facts(&self, path: &Path) -> Result<Option<Metadata>> {
        match self.0.join(path).symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            facts => facts.map(Some).with_context(|| format!("cannot look at {path:?}")),
        }
    }
}
