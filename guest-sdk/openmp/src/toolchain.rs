//! Finds LLVM and Emscripten, or says how to get them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};

use crate::Folders;

/// The runtime knows the calls and records of this version alone.
const LLVM_VERSION: &str = "22";
const EMSCRIPTEN_VERSION: &str = "4.0.9";
const CLANG_VARIABLE: &str = "OFFHOST_CLANG";
const EMSCRIPTEN_VARIABLE: &str = "OFFHOST_EMSCRIPTEN";
const GET_LLVM: &str = "on Debian or Ubuntu, run\n  \
    sudo apt-get install clang-22 lld-22 llvm-22 libomp-22-dev python3";

pub const HOST_TARGET: &str = "--target=wasm64-unknown-unknown";
pub const HOST_TRIPLE: &str = "wasm64-unknown-unknown";
pub const DEVICE_TRIPLE: &str = "x86_64-pc-linux-gnu";

/// A tool failed, and has said why.
#[derive(Debug)]
pub struct ToolFailed;

impl std::fmt::Display for ToolFailed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a compiler or linker failed")
    }
}

impl std::error::Error for ToolFailed {}

/// Runs a tool with the user's own input and output.
pub fn run(command: &mut Command) -> Result<()> {
    let program = PathBuf::from(command.get_program());
    let status = command.status().with_context(|| format!("cannot run {program:?}"))?;
    ensure!(status.code().is_some(), "{program:?} died ({status})");
    if status.success() { Ok(()) } else { Err(ToolFailed.into()) }
}

/// Runs a tool for what it prints. Its messages are part of the error.
pub fn output_of(command: &mut Command) -> Result<Output> {
    let program = PathBuf::from(command.get_program());
    let output = command.output().with_context(|| format!("cannot run {program:?}"))?;
    let messages = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program:?} failed ({}):\n{messages}", output.status);
    Ok(output)
}

pub struct Toolchain {
    /// The folder with LLVM's `bin` and `lib`.
    pub llvm: PathBuf,
    /// The folder with `embuilder.py`. Only the C and C++ libraries are used.
    pub emscripten: PathBuf,
}

impl Toolchain {
    pub fn find(folders: &Folders) -> Result<Self> {
        Ok(Self { llvm: find_llvm()?, emscripten: find_emscripten(folders)? })
    }

    pub fn tool(&self, name: &str) -> PathBuf {
        self.llvm.join("bin").join(name)
    }

    pub fn command(&self, name: &str) -> Command {
        Command::new(self.tool(name))
    }

    /// Gives each symbol as it is written in C++.
    pub fn demangle<'a>(&self, symbols: impl IntoIterator<Item = &'a str>) -> Result<Vec<String>> {
        let lines: String = symbols.into_iter().flat_map(|symbol| [symbol, "\n"]).collect();
        if lines.is_empty() {
            return Ok(Vec::new());
        }
        let list = tempfile::NamedTempFile::new()?;
        std::fs::write(&list, lines)?;
        let names = output_of(self.command("llvm-cxxfilt").stdin(list.reopen()?))?.stdout;
        Ok(String::from_utf8_lossy(&names).lines().map(Into::into).collect())
    }
}

fn chosen(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(Into::into)
}

fn find_llvm() -> Result<PathBuf> {
    let usual = || vec![format!("clang-{LLVM_VERSION}").into(), "clang".into()];
    let names: Vec<PathBuf> = chosen(CLANG_VARIABLE).map_or_else(usual, |clang| vec![clang]);
    let resources = names.iter().find_map(|clang| {
        let answer = Command::new(clang).arg("-print-resource-dir").output().ok()?;
        let folder = PathBuf::from(String::from_utf8(answer.stdout).ok()?.trim_end());
        folder.ends_with(LLVM_VERSION).then_some(folder)
    });
    let resources = resources.with_context(|| {
        format!(
            "none of {names:?} is clang {LLVM_VERSION}. Set {CLANG_VARIABLE} to one; or, {GET_LLVM}"
        )
    })?;
    let llvm = resources.ancestors().nth(3).context("clang's folders are not as usual")?;
    let parts = ["bin/clang", "bin/wasm-ld", "bin/llvm-ar", "bin/llvm-as", "bin/llvm-nm"];
    for part in parts.map(|part| llvm.join(part)).iter().chain([&resources.join("include/omp.h")]) {
        ensure!(part.exists(), "{part:?} is missing; {GET_LLVM}");
    }
    Ok(llvm.to_owned())
}

fn find_emscripten(folders: &Folders) -> Result<PathBuf> {
    let in_data = folders.data.as_ref().map(|data| data.join("emscripten"));
    // `make build` puts it in target/tools, beside target/release.
    let beside = env::current_exe()
        .ok()
        .and_then(|own| Some(own.parent()?.parent()?.join("tools/emscripten")));
    let prefixes: Vec<_> = match chosen(EMSCRIPTEN_VARIABLE) {
        Some(folder) => vec![std::path::absolute(folder)?],
        None => beside.into_iter().chain(in_data.clone()).collect(),
    };
    let packaged = format!("lib/emscripten-{EMSCRIPTEN_VERSION}");
    let mut candidates =
        prefixes.iter().flat_map(|prefix| [prefix.join(&packaged), prefix.clone()]);
    candidates.find(|folder| is_emscripten(folder)).with_context(|| {
        let place = chosen(EMSCRIPTEN_VARIABLE).or(in_data).unwrap_or("emscripten".into());
        format!(
            "Emscripten {EMSCRIPTEN_VERSION}, whose C library guests use, is in none of {prefixes:?}. \
             Set {EMSCRIPTEN_VARIABLE} to its folder, or run\n  \
             micromamba create -y --no-deps -c conda-forge -p {place:?} emscripten={EMSCRIPTEN_VERSION}"
        )
    })
}

fn is_emscripten(folder: &Path) -> bool {
    let version =
        std::fs::read_to_string(folder.join("emscripten-version.txt")).unwrap_or_default();
    version.trim().trim_matches('"').trim_end_matches("-git") == EMSCRIPTEN_VERSION
}
