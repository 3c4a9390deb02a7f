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

mod compilers;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use offhost_image::{Architecture, Format, Image, Member};

const KERNEL_HEADER: &str = include_str!("offhost_kernel.h");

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
        let source = source.into();
        Self { source, preprocessor_flags: Vec::new(), cubins: Vec::new(), cpu_only: false }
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
        let [header, image, inputs] =
            ["offhost_kernel.h", "image", "inputs"].map(|name| scratch.path().join(name));
        fs::write(&header, KERNEL_HEADER).map_err(about(&header))?;
        // As a system header it is left out of the inputs.
        let with_source = |mut command: Command| {
            command.arg("-isystem").arg(scratch.path()).args(&self.preprocessor_flags);
            command.arg(Path::new(".").join(&self.source));
            command
        };

        let mut compiled = Compiled::default();
        for (level, command) in compilers::for_cpu() {
            let mut command = with_source(command);
            command.args(["-lm", "-MMD", "-MT", "image", "-MF"]).arg(&inputs);
            compiled.add(command, &image, Format::Elf, Some(Architecture::X86(level)))?;
        }
        compiled.inputs = prerequisites(&fs::read_to_string(&inputs).map_err(about(&inputs))?);
        if self.cpu_only {
            return Ok(compiled);
        }

        let Some(command) = compilers::for_ptx() else {
            let missing = "no PTX is built, as neither clang 17 or later nor nvcc was found";
            compiled.warnings.push(missing.to_owned());
            return if self.cubins.is_empty() { Ok(compiled) } else { Err(Error(missing.into())) };
        };
        let ptx = scratch.path().join("image.ptx");
        compiled.add(with_source(command), &ptx, Format::Ptx, None).map_err(|error| {
            Error(format!("{error}\nIf these kernels are not meant for GPUs, build them CPU-only."))
        })?;
        for architecture in &self.cubins {
            compiled.add(compilers::for_cubin(architecture, &ptx), &image, Format::Cubin, None)?;
        }
        Ok(compiled)
    }
}

impl Compiled {
    /// Runs a compiler and packs its image, which is checked as the agent will check it.
    fn add(
        &mut self,
        mut command: Command,
        output: &Path,
        format: Format,
        architecture: Option<Architecture>,
    ) -> Result<(), Error> {
        let compiler = PathBuf::from(command.get_program());
        let ran = command.arg("-o").arg(output).output().map_err(about(&compiler))?;
        let messages = String::from_utf8_lossy(&ran.stderr).trim_end().to_owned();
        if !ran.status.success() {
            return Err(Error(format!(
                "{} failed to make {format}:\n{messages}",
                compiler.display()
            )));
        }
        if !messages.is_empty() && !self.warnings.contains(&messages) {
            self.warnings.push(messages);
        }
        let bytes = &fs::read(output).map_err(about(output))?;
        let image = Image::parse(&Member::bare(bytes)).map_err(about(&compiler))?;
        offhost_image::pack(
            &mut self.container,
            format,
            architecture.unwrap_or(image.architecture),
            bytes,
        );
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
mod tests {
    use super::*;

    fn compile(source: &str, configure: fn(Kernels) -> Kernels) -> Result<Compiled, Error> {
        let folder = tempfile::Builder::new().prefix("my kérnels #").tempdir().unwrap();
        fs::write(folder.path().join("factor.h"), "#define FACTOR 2\r\n").unwrap();
        let path = folder.path().join("k.c");
        fs::write(&path, format!("#include <offhost_kernel.h>\n#include \"factor.h\"\n{source}"))
            .unwrap();
        let compiled = configure(Kernels::new(path)).compile()?;
        assert_eq!(compiled.inputs, ["k.c", "factor.h"].map(|name| folder.path().join(name)));
        Ok(compiled)
    }

    #[test]
    fn every_target_lists_the_same_parameters() {
        let source = "typedef struct { char bytes[3]; } Three;
            OH_GLOBAL int counter[5];
            OH_KERNEL(nothing) {}
            OH_KERNEL(mixed, (Three, a), (int32_t, b), (double *, c)) {
              OH_SHARED(double, tile, [4][8]);
              OH_DYNAMIC_SHARED(double, more);
              OH_FOR_THREADS_2D(x, y) tile[y][x] = more[x] = a.bytes[0] * b * FACTOR * SCALE;
              OH_BARRIER();
              OH_ONCE *c = tile[1][2] + more[3] + counter[0];
            }";
        let compiled =
            compile(source, |kernels| kernels.define("SCALE", 3).cubin("sm_90")).unwrap();
        assert_eq!(compiled.warnings, [""; 0]);

        let members = offhost_image::members(&compiled.container).unwrap();
        let labels: Vec<_> = members.iter().map(|member| &*member.label).collect();
        assert_eq!(labels, ["x86-64", "x86-64-v3", "x86-64-v4", "sm_75", "sm_90"]);
        for member in members {
            let symbols = Image::parse(&member).unwrap().symbols;
            let places = |name: &str| -> Vec<_> {
                let signature = symbols.kernels[name].signature.as_ref().unwrap();
                signature.parameters().iter().map(|p| (p.offset, p.size)).collect()
            };
            assert_eq!(places("mixed"), [(0, 3), (4, 4), (8, 8)], "{}", member.label);
            assert_eq!(places("nothing"), []);
            assert_eq!((symbols.kernels.len(), symbols.globals.len()), (2, 1), "{}", member.label);
            assert_eq!(symbols.globals["counter"].size, 20);
        }
    }

    #[test]
    fn a_kernel_may_have_64_parameters() {
        let parameters: String = (0..64).map(|index| format!(", (int, p{index})")).collect();
        let source = format!("OH_KERNEL(wide{parameters}) {{}}");
        let compiled = compile(&source, |kernels| kernels).unwrap();
        for member in offhost_image::members(&compiled.container).unwrap() {
            let kernel = &Image::parse(&member).unwrap().symbols.kernels["wide"];
            assert_eq!(kernel.signature.as_ref().unwrap().packed_size(), 256);
        }
    }

    #[test]
    fn a_mistake_in_the_source_is_shown_with_its_line() {
        let error = compile("OH_KERNEL(k) { oops; }", |kernels| kernels).err().unwrap().to_string();
        assert!(error.contains("k.c:3") && error.contains("oops"), "{error}");
    }

    #[test]
    fn the_c_library_is_for_the_cpu_only() {
        let source = "#include <stdio.h>\nOH_KERNEL(hello) { OH_ONCE puts(\"hello\"); }";
        assert!(compile(source, |kernels| kernels).err().unwrap().to_string().contains("CPU-only"));
        let compiled = compile(source, Kernels::cpu_only).unwrap();
        assert_eq!(offhost_image::members(&compiled.container).unwrap().len(), 3);
    }
}
