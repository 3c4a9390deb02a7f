//! Finds the files of a vendor's library, wherever it is installed.
//!
//! conda and Spack keep a library's dependencies in folders of their own. The dynamic loader knows
//! where, so it is asked. The jail then grants those files, and nothing else in those folders.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::files::entries_named;
use crate::Family;
use crate::process::{cuda, hsa};

/// The libraries that the family's driver loads, with the data that they read.
pub fn of_driver(family: Family) -> Vec<PathBuf> {
    // A driver loads some of its parts only when it needs them, such as the PTX compiler.
    let (library, parts): (_, &[_]) = match family {
        Family::Cpu | Family::Sim => return Vec::new(),
        Family::Cuda => (cuda::LIBRARY, &["libcuda", "libnvidia-"]),
        Family::Hsa => (hsa::LIBRARY, &["libhsa", "libdrm", "librocprofiler-register"]),
    };
    let mut files = with_dependencies(library);
    // Where the library is damaged, the loader must still get to say so.
    let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let mut folders: Vec<_> = std::env::split_paths(&search_path).collect();
    let own_folder =
        files.iter().find(|file| file.ends_with(library)).and_then(|file| file.parent());
    folders.extend(own_folder.map(Path::to_owned));
    files.extend(folders.iter().flat_map(|folder| entries_named(folder, parts)));

    // libdrm keeps the GPUs' product names beside its own folder.
    let libdrm = files.iter().find(|file| file.ends_with("libdrm_amdgpu.so.1"));
    files.extend(libdrm.map(|libdrm| libdrm.with_file_name("../share/libdrm")));
    files
}

/// Does what `ldd` does. The loader lists the files and exits, and runs none of their code.
fn with_dependencies(library: &str) -> Vec<PathBuf> {
    let mut loader = Command::new("/proc/self/exe");
    loader.env("LD_TRACE_LOADED_OBJECTS", "1").env("LD_PRELOAD", library);
    let listing = loader.stdin(Stdio::null()).output().map(|it| it.stdout).unwrap_or_default();
    // A line reads `NAME => PATH (ADDRESS)`.
    let path = |line: &str| Some(line.split_once(" => ")?.1.rsplit_once(" (")?.0.into());
    String::from_utf8_lossy(&listing).lines().filter_map(path).collect()
}
