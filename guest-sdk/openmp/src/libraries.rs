//! Builds, once, the libraries that every guest links: Emscripten's, and the OpenMP runtime.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};

use crate::Folders;
use crate::arguments::{BUILT_IN_LIBRARIES, joined};
use crate::toolchain::{DEVICE_TRIPLE, HOST_TARGET, Toolchain, run};

/// In the order of the link. The first has what libc would ask of JavaScript.
pub const C: [&str; 5] =
    ["libstandalonewasm-nocatch-memgrow-pure", "libc", "libdlmalloc", "libcompiler_rt", "libstubs"];
pub const CXX: [&str; 2] = ["libc++-noexcept", "libc++abi-noexcept"];

/// Up to C17 a function can be called without its prototype, which `guest/teams.c` needs.
const RUNTIME_FLAGS: &str =
    "-c -O2 -std=gnu17 -Wall -Wextra -Wno-c23-extensions -Wno-deprecated-non-prototype";
const DEVICE_FLAGS: &str =
    "-fPIC -fvisibility=hidden -ffunction-sections -fno-builtin -mlong-double-128";

/// The crate carries these so that an installed binary has them.
static RUNTIME: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/runtime");

fn sources() -> impl Iterator<Item = &'static include_dir::File<'static>> {
    RUNTIME.dirs().flat_map(Dir::files)
}

pub struct Libraries {
    pub folder: PathBuf,
    runtime: PathBuf,
}

impl Libraries {
    pub fn prepare(toolchain: &Toolchain, folders: &Folders) -> Result<Self> {
        let mut digest = Sha256::new_with_prefix([RUNTIME_FLAGS, DEVICE_FLAGS].concat());
        sources().for_each(|source| digest.update(source.contents()));
        let name = format!("runtime-{}", hex::encode(&digest.finalize()[..8]));

        let shared = toolchain.emscripten.join("offhost");
        let own = folders.cache.as_ref().map(|cache| cache.join("openmp"));
        let mut candidates = [Some(shared), own].into_iter().flatten();
        let is_usable = |folder: &PathBuf| folder.join(&name).exists() || lock_file(folder).is_ok();
        let folder = candidates.find(is_usable).with_context(|| {
            format!("neither {:?} nor a cache folder can be written", toolchain.emscripten)
        })?;

        let libraries = Self { runtime: folder.join(name), folder };
        libraries.once(&libraries.runtime, || {
            libraries.build_emscripten(toolchain)?;
            libraries.build_runtime(toolchain)
        })?;
        Ok(libraries)
    }

    pub fn sysroot(&self) -> PathBuf {
        self.folder.join("cache/sysroot")
    }

    pub fn system(&self, name: &str) -> PathBuf {
        let ending = if name.starts_with("lib") { "a" } else { "o" };
        self.sysroot().join(format!("lib/wasm64-emscripten/{name}.{ending}"))
    }

    pub fn guest_runtime(&self) -> PathBuf {
        self.runtime.join("guest.a")
    }

    /// It has empty libraries for CMake to find, where a program expects some of libc's to be apart.
    pub fn placeholders(&self) -> &Path {
        &self.runtime
    }

    pub fn device_runtime(&self) -> PathBuf {
        self.runtime.join("device.a")
    }

    /// Under `make -j`, one driver builds and the others wait.
    fn once(&self, product: &Path, build: impl FnOnce() -> Result<()>) -> Result<()> {
        if product.exists() {
            return Ok(());
        }
        let lock = lock_file(&self.folder)?;
        lock.lock()?;
        if product.exists() { Ok(()) } else { build() }
    }

    fn build_emscripten(&self, toolchain: &Toolchain) -> Result<()> {
        let done = self.folder.join("built");
        if done.exists() {
            return Ok(());
        }
        eprintln!("offhost: building the C and C++ libraries for wasm64, once; it takes a minute");
        // Emscripten insists on these settings, though building libraries needs neither tool.
        let settings = self.folder.join("settings.py");
        fs::write(&settings, "BINARYEN_ROOT = '/unused'\nNODE_JS = '/bin/true'\n")?;
        let built = Command::new("python3")
            .arg(toolchain.emscripten.join("embuilder.py"))
            .args(["--wasm64", "--force", "build", "crt1"])
            .args(C.iter().chain(&CXX))
            .env("EM_CONFIG", settings)
            .env("EM_LLVM_ROOT", toolchain.llvm.join("bin"))
            .env("EM_CACHE", self.folder.join("cache"))
            .envs([("EMCC_SKIP_SANITY_CHECK", "1"), ("PYTHONDONTWRITEBYTECODE", "1")])
            .env_remove("EMCC_CFLAGS")
            .output()
            .context("cannot run python3, which builds Emscripten's libraries; install it")?;
        let messages = String::from_utf8_lossy(&built.stderr);
        ensure!(built.status.success(), "Emscripten's libraries did not build:\n{messages}");
        Ok(fs::write(done, "")?)
    }

    fn build_runtime(&self, toolchain: &Toolchain) -> Result<()> {
        let work = tempfile::tempdir_in(&self.folder)?;
        let made = work.path().join("made");
        fs::create_dir_all(made.join("lib"))?;
        for name in BUILT_IN_LIBRARIES {
            fs::write(made.join(format!("lib/lib{name}.a")), "!<arch>\n")?;
        }
        RUNTIME.extract(&work)?;
        for is_for_device in [false, true] {
            let names = sources().map(include_dir::File::path);
            let sources: Vec<_> = names
                .filter(|name| name.extension().is_some_and(|ending| ending == "c"))
                .filter(|name| name.starts_with("device") == is_for_device)
                .collect();
            let mut clang = toolchain.command("clang");
            clang.args(RUNTIME_FLAGS.split(' ')).args(&sources).current_dir(&work);
            match is_for_device {
                true => clang.args(["-target", DEVICE_TRIPLE]).args(DEVICE_FLAGS.split(' ')),
                false => clang.arg(HOST_TARGET).arg(joined("--sysroot=", self.sysroot())),
            };
            run(&mut clang)?;
            let objects = sources
                .iter()
                .filter_map(|name| name.with_extension("o").file_name().map(Into::<PathBuf>::into));
            let archive = made.join(if is_for_device { "device.a" } else { "guest.a" });
            run(toolchain
                .command("llvm-ar")
                .arg("rc")
                .arg(archive)
                .args(objects)
                .current_dir(&work))?;
        }
        Ok(fs::rename(made, &self.runtime)?)
    }
}

fn lock_file(folder: &Path) -> std::io::Result<File> {
    fs::create_dir_all(folder)?;
    File::create(folder.join("lock"))
}
