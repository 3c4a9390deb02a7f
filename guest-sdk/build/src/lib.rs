//! Compiles a guest's kernels for every target whose compiler is present, into one container.
//!
//! In `build.rs`:
//!
//! ```no_run
//! fn main() -> Result<(), offhost_build::Error> {
//!     offhost_build::Kernels::new("src/kernels.c").embed()
//! }
//! ```
//!
//! The guest then has the container as `offhost_guest::include_kernels!("kernels")`.
//!
//! | Images | Compiler | Variable that chooses another |
//! |---|---|---|
//! | x86-64, with AVX2, and with AVX-512 | `cc` | `OFFHOST_CC` |
//! | PTX for sm_75 and later | clang 17 or later, or else `nvcc` | `OFFHOST_PTX_COMPILER` |
//! | cubins, where asked for | `ptxas` | `OFFHOST_PTXAS` |
//! | AMD code objects | clang 19 or later, with lld | `OFFHOST_AMD_COMPILER` |

mod compilers;
mod headers;
mod job;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use offhost_image::{Architecture, Format};

pub use crate::compilers::{has_amd_compiler, has_cpu_compiler, has_nvidia_compiler};
use crate::job::Job;

/// Why the kernels were not built. It prints as plain text, also when `main` returns it.
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

fn about<E: fmt::Display>(path: &Path) -> impl FnOnce(E) -> Error {
    move |cause| Error(format!("{}: {cause}", path.display()))
}

/// One C source of kernels, and how to compile it.
pub struct Kernels {
    source: PathBuf,
    preprocessor_flags: Vec<OsString>,
    cubins: Vec<String>,
    amd_processors: Vec<String>,
    cpu_only: bool,
}

/// What [`Kernels::compile`] made.
#[derive(Default)]
#[non_exhaustive]
pub struct Compiled {
    /// The images, as an LLVM OffloadBinary.
    pub container: Vec<u8>,
    /// The source, and the headers that it includes.
    pub inputs: Vec<PathBuf>,
    /// The compilers' warnings, and the targets that had no compiler.
    pub warnings: Vec<String>,
}

impl Kernels {
    /// The kernels in this file, which can include `<offhost_kernel.h>`.
    pub fn new(source: impl Into<PathBuf>) -> Self {
        let (preprocessor_flags, cubins, amd_processors) = Default::default();
        Self { source: source.into(), preprocessor_flags, cubins, amd_processors, cpu_only: false }
    }

    /// Defines a macro.
    pub fn define(mut self, name: &str, value: impl fmt::Display) -> Self {
        self.preprocessor_flags.push(format!("-D{name}={value}").into());
        self
    }

    /// Adds a folder of headers.
    pub fn include(mut self, folder: impl AsRef<Path>) -> Self {
        self.preprocessor_flags.extend(["-I".into(), folder.as_ref().into()]);
        self
    }

    /// Adds machine code for a GPU such as `sm_90`, which spares its driver compiling the PTX.
    pub fn cubin(mut self, architecture: &str) -> Self {
        self.cubins.push(architecture.to_owned());
        self
    }

    /// Names an AMD processor to build for, such as `gfx908` or `gfx9-generic`. With none named they
    /// are gfx90a, gfx942, gfx1030, gfx1100 to gfx1102, gfx10-3-generic, gfx11-generic and
    /// gfx12-generic.
    pub fn amd(mut self, processor: &str) -> Self {
        self.amd_processors.push(processor.to_owned());
        self
    }

    /// Leaves the GPUs out, for a source that uses the C library.
    pub fn cpu_only(mut self) -> Self {
        self.cpu_only = true;
        self
    }

    /// From a build script, leaves the container where `include_kernels!` finds it under the
    /// source's name without its extension.
    pub fn embed(&self) -> Result<(), Error> {
        let folder =
            std::env::var_os("OUT_DIR").ok_or(Error("`embed` is for build scripts".into()))?;
        let name = self.source.with_extension("offload");
        let path = Path::new(&folder).join(name.file_name().unwrap_or_default());
        let compiled = self.compile()?;
        for variable in compilers::VARIABLES {
            println!("cargo::rerun-if-env-changed={variable}");
        }
        for input in &compiled.inputs {
            println!("cargo::rerun-if-changed={}", input.display());
        }
        for line in compiled.warnings.iter().flat_map(|warning| warning.lines()) {
            println!("cargo::warning={line}");
        }
        fs::write(&path, compiled.container).map_err(about(&path))
    }

    /// Compiles the source for every target.
    pub fn compile(&self) -> Result<Compiled, Error> {
        fs::metadata(&self.source).map_err(about(&self.source))?;
        let scratch = tempfile::tempdir().map_err(about(&std::env::temp_dir()))?;
        let scratch = scratch.path();
        headers::write(scratch)?;
        // As system headers they are left out of the inputs.
        let with_source = |mut command: Command| {
            command.arg("-isystem").arg(scratch).args(&self.preprocessor_flags);
            command.arg(Path::new(".").join(&self.source));
            command
        };

        let mut compiled = Compiled::default();
        let inputs = |level: u8| scratch.join(format!("inputs-{level}"));
        let for_cpu = compilers::for_cpu().map(|(level, command)| {
            let mut command = with_source(command);
            command.args(["-lm", "-MMD", "-MT", "image", "-MF"]).arg(inputs(level));
            Job::new(command, Format::Elf).labelled(Architecture::X86(level))
        });
        job::run_all(for_cpu, scratch, &mut compiled)?;
        let rule = fs::read_to_string(inputs(1)).map_err(about(&inputs(1)))?;
        compiled.inputs = prerequisites(&rule);
        if !self.cpu_only {
            self.compile_for_gpus(with_source, scratch, &mut compiled)?;
        }
        Ok(compiled)
    }

    fn compile_for_gpus(
        &self,
        with_source: impl Fn(Command) -> Command,
        scratch: &Path,
        compiled: &mut Compiled,
    ) -> Result<(), Error> {
        let for_ptx = compilers::for_ptx();
        if for_ptx.is_none() {
            let missing = "no PTX is built, as neither clang 17 or later nor nvcc was found";
            compiled.note_missing(missing, &self.cubins)?;
        }
        let for_amd = match self.amd_processors.is_empty() {
            true => compilers::for_amd(&compilers::AMD_PROCESSORS),
            false => compilers::for_amd(&self.amd_processors),
        };
        if for_amd.is_none() {
            let missing = "no AMD code is built, as no clang 19 or later was found with lld";
            compiled.note_missing(missing, &self.amd_processors)?;
        }

        let ptx = for_ptx.into_iter().map(|command| (command, Format::Ptx));
        let amd = for_amd.into_iter().flatten().map(|command| (command, Format::CodeObject));
        let jobs = ptx.chain(amd).map(|(command, format)| Job::new(with_source(command), format));
        let images = job::run_all(jobs, scratch, compiled).map_err(|error| {
            Error(format!("{error}\nIf these kernels are not meant for GPUs, build them CPU-only."))
        })?;
        // Where there are cubins to make, the first image is the PTX.
        let cubins = self.cubins.iter().map(|sm| compilers::for_cubin(sm, &images[0]));
        job::run_all(cubins.map(|command| Job::new(command, Format::Cubin)), scratch, compiled)?;
        Ok(())
    }
}

impl Compiled {
    /// A missing compiler is an error only where one of its targets was asked for by name.
    fn note_missing(&mut self, missing: &str, asked_for: &[String]) -> Result<(), Error> {
        if !asked_for.is_empty() {
            return Err(Error(format!("cannot build for {}: {missing}", asked_for.join(", "))));
        }
        self.warnings.push(missing.to_owned());
        Ok(())
    }
}

/// The files in a compiler's Makefile rule for `image`.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let list = rule.trim_start_matches("image:").replace("\\\n", " ").replace("\\ ", "\0");
    let unescape =
        |path: &str| path.replace('\0', " ").replace("\\#", "#").replace("$$", "$").into();
    list.split_ascii_whitespace().map(unescape).collect()
}

#[cfg(test)]
mod tests;
