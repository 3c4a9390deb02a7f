//! Finds LLVM and Emscripten, or says how to get them.

mod gpu;
mod toolkit;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
pub use gpu::{find_cuda, find_device_runtimes, find_rocm};
pub use toolkit::Toolkit;

/// The runtime implements the OpenMP calls and records of exactly this version.
const LLVM_VERSION: &str = "22";
const EMSCRIPTEN_VERSION: &str = "4.0.9";
const CLANG_VARIABLE: &str = "OFFHOST_CLANG";
const EMSCRIPTEN_VARIABLE: &str = "OFFHOST_EMSCRIPTEN";
/// The end of each message about a tool that is missing.
const SET_UP: &str = "run `offhost setup`";

pub const HOST_TARGET: &str = "--target=wasm64-unknown-unknown";
pub const HOST_TRIPLE: &str = "wasm64-unknown-unknown";
pub const DEVICE_TRIPLE: &str = "x86_64-pc-linux-gnu";

/// A compiler or linker failed, and has already printed the cause.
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

/// Runs a tool and captures its output. If it fails, the error includes its messages.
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
    installed: Installed,
}

impl Toolchain {
    pub fn find(folders: &Folders) -> Result<Self> {
        let installed = Installed::of(folders);
        Ok(Self {
            llvm: find_llvm(&installed)?,
            emscripten: find_emscripten(&installed)?,
            installed,
        })
    }

    /// Returns the folder of clang's own headers, such as `stddef.h` and `omp.h`.
    pub fn builtin_headers(&self) -> PathBuf {
        builtin_headers(&self.llvm)
    }

    pub fn tool(&self, name: &str) -> PathBuf {
        self.llvm.join("bin").join(name)
    }

    pub fn command(&self, name: &str) -> Command {
        Command::new(self.tool(name))
    }

    /// Demangles each symbol.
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

/// The user's folders for offhost. They are `None` for a user with no home folder.
pub struct Folders {
    /// Where `offhost setup` installs.
    pub data: Option<PathBuf>,
    /// Where libraries are built, if Emscripten's own folder cannot be written.
    pub cache: Option<PathBuf>,
}

/// The folders in which `offhost setup` may have installed parts.
pub struct Installed(Vec<PathBuf>);

impl Installed {
    pub fn of(folders: &Folders) -> Self {
        // `make build` puts them in target/tools, beside target/release.
        let own = env::current_exe().ok();
        let beside = own.and_then(|own| Some(own.parent()?.parent()?.join("tools")));
        Self(beside.into_iter().chain(folders.data.clone()).collect())
    }

    /// Lists where to look for a part: only the folder that `variable` names if it is set, and
    /// otherwise all the usual ones.
    fn places(&self, variable: &str, part: &str, others: &[PathBuf]) -> Vec<PathBuf> {
        match chosen(variable).and_then(|folder| std::path::absolute(folder).ok()) {
            Some(folder) => vec![folder],
            None => self
                .0
                .iter()
                .map(|folder| folder.join(part))
                .chain(others.iter().cloned())
                .collect(),
        }
    }
}

fn builtin_headers(llvm: &Path) -> PathBuf {
    llvm.join("lib/clang").join(LLVM_VERSION).join("include")
}

pub fn find_llvm(installed: &Installed) -> Result<PathBuf> {
    let own =
        installed.0.iter().map(|folder| folder.join("llvm/bin/clang")).filter(|it| it.exists());
    let usual = || own.chain([format!("clang-{LLVM_VERSION}").into(), "clang".into()]).collect();
    let names: Vec<PathBuf> = chosen(CLANG_VARIABLE).map_or_else(usual, |clang| vec![clang]);
    let resources = names.iter().find_map(|clang| {
        let answer = Command::new(clang).arg("-print-resource-dir").output().ok()?;
        let folder = PathBuf::from(String::from_utf8(answer.stdout).ok()?.trim_end());
        folder.ends_with(LLVM_VERSION).then_some(folder)
    });
    let resources = resources.with_context(|| {
        format!(
            "none of {names:?} is clang {LLVM_VERSION}; set {CLANG_VARIABLE} to one, or {SET_UP}"
        )
    })?;
    let llvm = resources
        .ancestors()
        .nth(3)
        .context("clang's resource folder is not in the usual place, PREFIX/lib/clang/VERSION")?;
    let tools = ["clang", "wasm-ld", "llvm-ar", "llvm-as", "llvm-nm", "llvm-link", "opt"];
    let tools = tools.map(|tool| llvm.join("bin").join(tool));
    for part in tools.iter().chain([&builtin_headers(llvm).join("omp.h")]) {
        ensure!(part.exists(), "{part:?} is missing; {SET_UP}");
    }
    Ok(llvm.to_owned())
}

pub fn find_emscripten(installed: &Installed) -> Result<PathBuf> {
    let prefixes = installed.places(EMSCRIPTEN_VARIABLE, "emscripten", &[]);
    let packaged = format!("lib/emscripten-{EMSCRIPTEN_VERSION}");
    let mut candidates =
        prefixes.iter().flat_map(|prefix| [prefix.join(&packaged), prefix.clone()]);
    candidates.find(|folder| is_emscripten(folder)).with_context(|| {
        format!(
            "Emscripten {EMSCRIPTEN_VERSION}, whose C library guests use, is in none of {prefixes:?}; \
             set {EMSCRIPTEN_VARIABLE} to its folder, or {SET_UP}"
        )
    })
}

fn is_emscripten(folder: &Path) -> bool {
    let version =
        std::fs::read_to_string(folder.join("emscripten-version.txt")).unwrap_or_default();
    version.trim().trim_matches('"').trim_end_matches("-git") == EMSCRIPTEN_VERSION
}
