//! Builds Emscripten's C and C++ libraries for the guests' platform, with Emscripten's own script.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::layout::SYSTEM_LIBRARIES;
use crate::front_end::PLATFORM_MACROS;
use crate::toolchain::{HOST_TARGET, Toolchain, output_of};

const TYPES: &str = include_str!("../../runtime/include/bits/alltypes.h");

/// Some of the libraries have no variant for threads, and only Emscripten's own triple defines the
/// macro.
const THREADS: [&str; 2] = ["-pthread", "-D__EMSCRIPTEN_PTHREADS__"];

/// The libraries get no debug information, so that every line in a backtrace is the program's own.
const FLAGS: [&str; 3] = [HOST_TARGET, "-w", "-g0"];

/// Emscripten builds for size, which makes a C++ stream several times slower than it need be.
const FOR_SPEED: &str = "O2 x-fno-inline-functions";

/// Returns the value of `CCC_OVERRIDE_OPTIONS`, because the script takes no compiler flags. In it,
/// `+` adds an argument, `x` removes one, `O` sets the optimisation level, and `#` silences clang's
/// notes about the edits.
fn argument_edits() -> String {
    let added = PLATFORM_MACROS.split_whitespace().chain(FLAGS).chain(THREADS);
    added.fold(format!("# x-Werror {FOR_SPEED}"), |edits, flag| format!("{edits} +{flag}"))
}

pub fn sources_folder(toolchain: &Toolchain) -> PathBuf {
    toolchain.emscripten.join("system/lib")
}

pub fn recipe() -> String {
    argument_edits() + &SYSTEM_LIBRARIES.concat() + TYPES
}

pub fn build(toolchain: &Toolchain, folder: &Path) -> Result<()> {
    eprintln!("offhost: building the C and C++ libraries, once; it takes a few minutes");
    // Emscripten insists on these settings, though building libraries needs neither tool.
    let settings = folder.join("settings.py");
    fs::write(&settings, "BINARYEN_ROOT = '/unused'\nNODE_JS = '/bin/true'\n")?;
    fs::create_dir_all(folder.join("include/bits"))?;
    fs::write(folder.join("include/bits/alltypes.h"), TYPES)?;
    let mut script = Command::new("python3");
    script.arg(toolchain.emscripten.join("embuilder.py"));
    script.args(["--wasm64", "--force", "build"]).args(SYSTEM_LIBRARIES);
    script
        .env("CCC_OVERRIDE_OPTIONS", argument_edits())
        .env("CPATH", folder.join("include"))
        .env("EM_CONFIG", settings)
        .env("EM_LLVM_ROOT", toolchain.llvm.join("bin"))
        .env("EM_CACHE", folder.join("cache"))
        .envs([("EMCC_SKIP_SANITY_CHECK", "1"), ("PYTHONDONTWRITEBYTECODE", "1")]);
    output_of(&mut script).context("Emscripten's libraries did not build")?;
    Ok(())
}
