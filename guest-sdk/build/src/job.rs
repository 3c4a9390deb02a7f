//! Runs compilers side by side, and checks and packs what they make.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use offhost_image::{Architecture, Format, Image, Member};

use crate::{Compiled, Error, about};

/// What NVIDIA's driver links into any PTX.
const DRIVER_FUNCTIONS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];
const NO_LIBRARY: &str =
    "GPUs have no C library: define it in the source, or use the kernel header's `oh_` maths.";

/// One run of a compiler, which makes one image.
pub struct Job {
    command: Command,
    format: Format,
    label: Option<Architecture>,
}

struct Made {
    path: PathBuf,
    packed: Vec<u8>,
    warnings: String,
}

/// Adds the jobs' images in order, and gives their files.
pub fn run_all(
    jobs: impl IntoIterator<Item = Job>,
    scratch: &Path,
    compiled: &mut Compiled,
) -> Result<Vec<PathBuf>, Error> {
    let results: Vec<_> = thread::scope(|scope| {
        let start = |(index, job): (usize, Job)| scope.spawn(move || job.run(scratch, index));
        let running: Vec<_> = jobs.into_iter().enumerate().map(start).collect();
        running.into_iter().map(|job| job.join().expect("a job does not panic")).collect()
    });
    let add = |made: Result<Made, Error>| {
        let Made { path, packed, warnings } = made?;
        compiled.container.extend(packed);
        if !warnings.is_empty() && !compiled.warnings.contains(&warnings) {
            compiled.warnings.push(warnings);
        }
        Ok(path)
    };
    results.into_iter().map(add).collect()
}

impl Job {
    pub fn new(command: Command, format: Format) -> Self {
        Self { command, format, label: None }
    }

    /// For an image that does not say what it was built for.
    pub fn labelled(self, architecture: Architecture) -> Self {
        Self { label: Some(architecture), ..self }
    }

    /// The image is checked as the agent will check it.
    fn run(mut self, scratch: &Path, index: usize) -> Result<Made, Error> {
        let (format, compiler) = (self.format, PathBuf::from(self.command.get_program()));
        let failure =
            |cause| Error(format!("{} failed to make {format}:\n{cause}", compiler.display()));
        let path = scratch.join(format!("{index}.{format:?}").to_lowercase());
        let ran = self.command.arg("-o").arg(&path).output().map_err(about(&compiler))?;
        let messages = String::from_utf8_lossy(&ran.stderr).trim_end().to_owned();
        if !ran.status.success() {
            let is_unlinked = format == Format::CodeObject && messages.contains("error: undefined");
            return Err(failure(if is_unlinked {
                format!("{messages}\n{NO_LIBRARY}")
            } else {
                messages
            }));
        }

        let bytes = fs::read(&path).map_err(about(&path))?;
        if format == Format::Ptx
            && let Some(name) = first_undefined(&String::from_utf8_lossy(&bytes))
        {
            return Err(failure(format!("undefined symbol: {name}\n{NO_LIBRARY}")));
        }
        let image = Image::parse(&Member::bare(&bytes)).map_err(about(&compiler))?;
        let mut packed = Vec::new();
        offhost_image::pack(&mut packed, format, self.label.unwrap_or(image.architecture), &bytes);
        Ok(Made { path, packed, warnings: messages })
    }
}

/// PTX is not linked, so that only the driver would find a symbol missing.
fn first_undefined(ptx: &str) -> Option<&str> {
    let declarations = ptx.lines().filter_map(|line| line.strip_prefix(".extern "));
    // Dynamic shared memory is declared in the same way.
    let symbols = declarations.filter(|declaration| !declaration.starts_with(".shared"));
    let mut names = symbols.filter_map(|declaration| {
        let after_result = declaration.split_once(')').map_or(declaration, |(_, rest)| rest);
        after_result.split(['(', '[', ';']).next()?.split_whitespace().last()
    });
    names.find(|name| !DRIVER_FUNCTIONS.contains(name))
}
