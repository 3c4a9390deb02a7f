//! The compiler driver behind `offhost cc` and `offhost nvcc`, which builds a guest from an OpenMP
//! or CUDA program.
//!
//! For OpenMP, clang compiles each file to wasm64 for the host, to x86-64 for the CPU device, and
//! for each requested GPU. The link gathers each device's code into one image. It also adds the
//! runtime in `runtime/`, which implements clang's OpenMP calls on `offhost_v1`.

mod arguments;
mod back_end;
mod cmake;
mod compile;
mod cuda;
mod front_end;
mod gpu;
mod ir;
mod libraries;
mod link;
mod output;
mod pragmas;
pub mod setup;
mod toolchain;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use arguments::{Goal, Input, Invocation};
use gpu::Gpu;
use libraries::Libraries;
pub use toolchain::ToolFailed;
use toolchain::Toolchain;

/// The language that the driver was invoked for. As with clang, it selects the libraries.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Language {
    /// `offhost cc`.
    C,
    /// `offhost c++`.
    Cxx,
    /// `offhost nvcc`.
    Cuda,
}

/// The user's folders for offhost. They are `None` for a user with no home folder.
pub struct Folders {
    /// Where `offhost setup` installs.
    pub data: Option<PathBuf>,
    /// Where libraries are built, if Emscripten's own folder cannot be written.
    pub cache: Option<PathBuf>,
}

/// Does what clang would do with these arguments. If clang or the linker has already printed the
/// cause of a failure, the error is a [`ToolFailed`].
pub fn drive(language: Language, arguments: Vec<OsString>, folders: &Folders) -> Result<()> {
    let mut invocation = Invocation::parse(language, arguments)?;
    let toolchain = Toolchain::find(folders)?;
    if invocation.goal == Goal::Question {
        return compile::ask(&toolchain, &invocation);
    }
    if let Some(cuda) = &mut invocation.cuda {
        cuda.choose_gpus(|| gpu::installed(&toolchain))?;
    }
    let libraries = Libraries::prepare(&toolchain, folders, invocation.cuda.is_some())?;
    let scratch = tempfile::Builder::new().prefix("offhost-cc-").tempdir()?;
    let gpus = invocation.gpus.resolve(&toolchain)?;
    let build = Build { language, invocation, gpus, toolchain, libraries, scratch: scratch.path() };
    match build.invocation.goal {
        Goal::Question => unreachable!("it was answered above"),
        Goal::CmakeToolchain => cmake::print_toolchain_file(&build),
        Goal::Text => compile::preprocess(&build),
        Goal::Objects | Goal::Assembly => build.invocation.sources().try_for_each(|source| {
            compile::compile(&build, source, &build.invocation.output_for(source))
        }),
        Goal::Guest if build.invocation.cuda.as_ref().is_some_and(|cuda| cuda.is_device_link) => {
            cuda::write_empty_object(&build)
        }
        Goal::Guest => link::link(&build, &build.compile_inputs()?),
    }
}

/// One run of the driver.
struct Build<'a> {
    language: Language,
    invocation: Invocation,
    /// The GPUs that sources are compiled for. The link builds for every GPU that its objects have
    /// code for.
    gpus: Vec<Gpu>,
    toolchain: Toolchain,
    libraries: Libraries,
    scratch: &'a Path,
}

impl Build<'_> {
    /// Returns the folders of the headers that are not the program's own.
    fn system_folders(&self) -> Vec<PathBuf> {
        let toolkit = self.toolchain.toolkit().ok().map(|toolkit| toolkit.headers);
        let own = [self.libraries.sysroot(), self.toolchain.builtin_headers()];
        own.into_iter().chain(toolkit).chain(self.libraries.cuda_headers()).collect()
    }

    /// Compiles the sources. Returns the linker's arguments, with an object in place of each
    /// source.
    fn compile_inputs(&self) -> Result<Vec<OsString>> {
        let compile = |(index, input): (usize, &Input)| match input {
            Input::ForLinker(argument) => Ok(argument.clone()),
            Input::Source(source) => {
                let object = self.scratch.join(source.renamed(&format!("{index}.o")));
                compile::compile(self, source, &object).map(|()| object.into())
            }
        };
        self.invocation.inputs.iter().enumerate().map(compile).collect()
    }
}
