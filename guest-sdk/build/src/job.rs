//! Runs compilers in parallel, and checks the images that they write.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use crate::container::{self, Format};
use crate::error::{Error, about};

/// The functions that NVIDIA's driver links into any PTX.
const DRIVER_FUNCTIONS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];
const NO_LIBRARY: &str =
    "GPUs have no C library: define it in the source, or use the kernel header's `oh_` maths.";

/// One run of a compiler, which writes one image.
pub struct Job {
    pub command: Command,
    pub format: Format,
    /// The image's label in the container, such as `x86-64-v3` or `sm_90`.
    pub architecture: String,
}

/// The result of a job.
pub struct Image {
    pub path: PathBuf,
    /// The image as an OffloadBinary.
    pub wrapped: Vec<u8>,
    pub warnings: String,
}

/// Runs the jobs in parallel, and returns their images in the same order.
pub fn run_all(jobs: impl IntoIterator<Item = Job>, scratch: &Path) -> Result<Vec<Image>, Error> {
    thread::scope(|scope| {
        let start = |(index, job): (usize, Job)| scope.spawn(move || job.run(scratch, index));
        let running: Vec<_> = jobs.into_iter().enumerate().map(start).collect();
        running.into_iter().map(|job| job.join().expect("a job does not panic")).collect()
    })
}

impl Job {
    fn run(mut self, scratch: &Path, index: usize) -> Result<Image, Error> {
        let (format, compiler) = (self.format, PathBuf::from(self.command.get_program()));
        let failure =
            |cause| Error(format!("{} failed to make {format}:\n{cause}", compiler.display()));
        let path = scratch.join(format!("{index}.{}", format.extension()));
        let ran = self.command.arg("-o").arg(&path).output().map_err(about(&compiler))?;
        let messages = String::from_utf8_lossy(&ran.stderr).trim_end().to_owned();
        if !ran.status.success() {
            let is_unlinked = format == Format::Amd && messages.contains("error: undefined");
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
        let wrapped = container::wrap(format, &self.architecture, &bytes);
        Ok(Image { path, wrapped, warnings: messages })
    }
}

/// PTX is not linked, so without this check a missing symbol would show only when a driver loads
/// it.
fn first_undefined(ptx: &str) -> Option<&str> {
    let declarations = ptx.lines().filter_map(|line| line.strip_prefix(".extern "));
    // Dynamic shared memory is also declared as `.extern`.
    let symbols = declarations.filter(|declaration| !declaration.starts_with(".shared"));
    let mut names = symbols.filter_map(|declaration| {
        let after_result = declaration.split_once(')').map_or(declaration, |(_, rest)| rest);
        after_result.split(['(', '[', ';']).next()?.split_whitespace().last()
    });
    names.find(|name| !DRIVER_FUNCTIONS.contains(name))
}
