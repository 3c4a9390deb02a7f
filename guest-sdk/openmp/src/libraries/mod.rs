//! Builds and caches the libraries that every guest links.

mod cuda;
mod device;
mod emscripten;
mod runtime;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};

use crate::Folders;
use crate::toolchain::Toolchain;

/// The runtime's sources are embedded, so that an installed binary has them.
static SOURCES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/runtime");

/// This file is written last, so a build that was interrupted is started again.
const FINISHED: &str = "finished";

/// The folders of the built libraries. Each is named by a hash of everything that goes into it.
pub struct Libraries {
    /// Emscripten's C and C++ libraries, for the host.
    system: PathBuf,
    /// The parts of those libraries that the CPU device needs too.
    device: PathBuf,
    /// The archives and headers that are built from `runtime/`.
    runtime: PathBuf,
    /// CUDA's runtime, for a program that has CUDA.
    cuda: Option<PathBuf>,
}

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

    pub fn sysroot(&self) -> PathBuf {
        self.system.join("cache/sysroot")
    }

    /// Returns the folder of offhost's own headers, which are searched before Emscripten's and
    /// amend them.
    pub fn headers(&self) -> PathBuf {
        self.runtime.join("include")
    }

    /// Returns Emscripten's archives, in link order.
    pub fn system_archives(&self) -> impl Iterator<Item = PathBuf> {
        let folder = self.sysroot().join("lib/wasm64-emscripten");
        emscripten::LIBRARIES.iter().map(move |name| folder.join(format!("{name}.a")))
    }

    pub fn guest_runtime(&self) -> PathBuf {
        self.runtime.join(runtime::GUEST_ARCHIVE)
    }

    /// Returns the archive that only a program which throws needs.
    pub fn exception_runtime(&self) -> PathBuf {
        self.runtime.join(runtime::EXCEPTIONS_ARCHIVE)
    }

    /// Returns a folder of empty archives such as `libm.a`, for CMake to find when a program links
    /// them by name.
    pub fn placeholders(&self) -> &Path {
        &self.runtime
    }

    pub fn cuda_runtime(&self) -> Option<PathBuf> {
        Some(self.cuda.as_ref()?.join(cuda::ARCHIVE))
    }

    pub fn cuda_headers(&self) -> Option<PathBuf> {
        Some(self.cuda.as_ref()?.join("include"))
    }

    pub fn device_runtime(&self) -> PathBuf {
        self.runtime.join(runtime::DEVICE_ARCHIVE)
    }

    /// Returns the sources that a GPU's image needs in addition to LLVM's device runtime.
    pub fn gpu_sources(&self) -> [PathBuf; 2] {
        ["gpu/bridge.c", "gpu/maths.c"].map(|name| self.runtime.join(name))
    }

    pub fn device_library(&self) -> PathBuf {
        self.device.join(device::ARCHIVE)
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
