//! Builds and caches the libraries that every guest links.

mod cuda;
mod device;
mod emscripten;
mod layout;
mod runtime;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use include_dir::Dir;
pub use layout::Libraries;
use runtime::SOURCES;
use sha2::{Digest, Sha256};

use crate::toolchain::{Folders, Toolchain};

/// This file is written last, so a build that was interrupted is started again.
const FINISHED: &str = "finished";

impl Libraries {
    pub fn prepare(toolchain: &Toolchain, folders: &Folders, has_cuda: bool) -> Result<Self> {
        let toolkit = has_cuda.then(|| toolchain.toolkit()).transpose()?;
        let shared = toolchain.emscripten.join("offhost");
        let own = folders.cache.as_ref().map(|cache| cache.join("openmp"));
        let candidates = [Some(shared), own].into_iter().flatten();
        let (names, mut writable) = (Self::names(), None);
        let cuda_name = toolkit
            .as_ref()
            .map(|it| name("cuda", &(cuda::recipe(it) + &names[2]), &offhost_cuda::SOURCES));
        for folder in candidates {
            let [system, device, runtime] = names.each_ref().map(|name| folder.join(name));
            let libraries = Self {
                system,
                device,
                runtime,
                cuda: cuda_name.as_ref().map(|name| folder.join(name)),
            };
            if libraries.products().all(|product| product.join(FINISHED).exists()) {
                return Ok(libraries);
            }
            writable = writable.or_else(|| Some((libraries, lock_file(&folder).ok()?)));
        }
        let (libraries, lock) = writable.with_context(|| {
            format!("neither {:?} nor a cache folder can be written", toolchain.emscripten)
        })?;
        // Under `make -j`, one driver builds and the others wait.
        lock.lock()?;
        once(&libraries.system, || emscripten::build(toolchain, &libraries.system))?;
        once(&libraries.runtime, || runtime::build(toolchain, &libraries))?;
        once(&libraries.device, || device::build(toolchain, &libraries))?;
        if let Some((toolkit, folder)) = toolkit.zip(libraries.cuda.as_ref()) {
            once(folder, || cuda::build(toolchain, &libraries, &toolkit, folder))?;
        }
        Ok(libraries)
    }

    fn names() -> [String; 3] {
        let headers = SOURCES.get_dir("include").expect("the crate has it");
        [
            name("system", "", &Dir::new("", &[])),
            name("device", &device::recipe(), headers),
            name("runtime", &runtime::recipe(), &SOURCES),
        ]
    }

    fn products(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.system, &self.device, &self.runtime].into_iter().chain(&self.cuda)
    }
}

fn name(kind: &str, recipe: &str, sources: &Dir<'_>) -> String {
    let mut digest = Sha256::new_with_prefix(emscripten::recipe() + recipe);
    add_contents(&mut digest, sources);
    format!("{kind}-{}", hex::encode(&digest.finalize()[..8]))
}

fn add_contents(digest: &mut Sha256, folder: &Dir<'_>) {
    folder.files().for_each(|file| digest.update(file.contents()));
    folder.dirs().for_each(|inner| add_contents(digest, inner));
}

fn once(product: &Path, build: impl FnOnce() -> Result<()>) -> Result<()> {
    if product.join(FINISHED).exists() {
        return Ok(());
    }
    if product.exists() {
        fs::remove_dir_all(product)?;
    }
    fs::create_dir_all(product)?;
    build()?;
    Ok(fs::write(product.join(FINISHED), "")?)
}

fn lock_file(folder: &Path) -> std::io::Result<File> {
    fs::create_dir_all(folder)?;
    File::create(folder.join("lock"))
}
