//! `offhost setup`: installs what the compiler driver needs, without root.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::libraries::Libraries;
use crate::toolchain;
use crate::toolchain::{Folders, Installed, Toolchain, run};

/// Any of these installs packages of conda-forge.
const CONDA_MANAGERS: [&str; 3] = ["micromamba", "mamba", "conda"];

/// A kind of device that programs are to be built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The host and the CPU device, which every program needs.
    Cpu,
    /// NVIDIA's GPUs and the simulator.
    Nvidia,
    /// AMD's GPUs.
    Amd,
}

enum Source {
    /// The arguments that name conda-forge's packages.
    Conda(&'static str),
    /// A package of Debian's or Ubuntu's, which is unpacked and not installed.
    Apt(&'static str),
}

struct Part {
    title: &'static str,
    /// The subfolder in which [`Installed`] looks for the part.
    folder: &'static str,
    purposes: &'static [Purpose],
    find: fn(&Installed) -> Result<PathBuf>,
    source: Source,
}

const ALL: &[Purpose] = &[Purpose::Cpu, Purpose::Nvidia, Purpose::Amd];

const PARTS: [Part; 5] = [
    Part {
        title: "clang 22 and LLVM's tools",
        folder: "llvm",
        purposes: ALL,
        find: toolchain::find_llvm,
        source: Source::Conda("clang=22 lld=22 llvm-tools=22 llvm-openmp=22"),
    },
    Part {
        title: "Emscripten 4.0.9, for its C and C++ libraries",
        folder: "emscripten",
        purposes: ALL,
        find: toolchain::find_emscripten,
        source: Source::Conda("--no-deps emscripten=4.0.9"),
    },
    Part {
        title: "LLVM 19's OpenMP runtime for GPUs",
        folder: "device-runtime",
        purposes: &[Purpose::Nvidia, Purpose::Amd],
        find: toolchain::find_device_runtimes,
        source: Source::Apt("libomp-19-dev"),
    },
    Part {
        title: "CUDA 12.9's headers, maths library and ptxas",
        folder: "cuda",
        purposes: &[Purpose::Nvidia],
        find: toolchain::find_cuda,
        source: Source::Conda("cuda-nvcc-impl=12.9"),
    },
    Part {
        title: "ROCm 6.4's maths library",
        folder: "rocm",
        purposes: &[Purpose::Amd],
        find: toolchain::find_rocm,
        source: Source::Conda("--no-deps rocm-device-libs=6.4"),
    },
];

/// Returns the folders of the parts for a purpose, or an error that names a missing part.
pub fn check(purpose: Purpose, folders: &Folders) -> Result<Vec<PathBuf>> {
    let parts = PARTS.iter().filter(|part| part.purposes.contains(&purpose));
    let installed = Installed::of(folders);
    parts.map(|part| (part.find)(&installed)).collect()
}

/// Installs the missing parts in the data folder, and builds the guests' libraries. `say` receives
/// a line for each step.
pub fn install(purposes: &[Purpose], folders: &Folders, say: impl Fn(&str)) -> Result<()> {
    let data = folders.data.as_deref().context("there is no home folder; give --folder")?;
    let is_wanted = |part: &&Part| purposes.iter().any(|purpose| part.purposes.contains(purpose));
    let (parts, installed) =
        (Vec::from_iter(PARTS.iter().filter(is_wanted)), Installed::of(folders));
    let steps = parts.len() + 1;
    for (part, step) in parts.into_iter().zip(1..) {
        let Part { title, folder, find, source, .. } = part;
        if let Ok(place) = find(&installed) {
            say(&format!("[{step}/{steps}] {title}: found in {}", place.display()));
            continue;
        }
        let folder = data.join(folder);
        say(&format!("[{step}/{steps}] {title}: installing in {}", folder.display()));
        source.install(&folder).with_context(|| format!("cannot install {title}"))?;
        find(&installed)?;
    }
    say(&format!("[{steps}/{steps}] the guests' own libraries"));
    Libraries::prepare(&Toolchain::find(folders)?, folders, purposes.contains(&Purpose::Nvidia))
        .map(drop)
}

impl Source {
    /// If the installation fails, the folder is removed, so that it is not mistaken for a complete
    /// one.
    fn install(&self, folder: &Path) -> Result<()> {
        let parent = folder.parent().expect("it is in the folder for data");
        fs::create_dir_all(parent).with_context(|| format!("cannot make {parent:?}"))?;
        let is_vacant = !folder.exists()
            || fs::remove_dir(folder).is_ok()
            || folder.join("conda-meta").exists();
        ensure!(is_vacant, "{folder:?} holds something else; remove it");
        let outcome = match self {
            Self::Conda(packages) => from_conda(packages, folder),
            Self::Apt(package) => from_apt(package, folder),
        };
        outcome.inspect_err(|_| _ = fs::remove_dir_all(folder))
    }
}

fn is_present(program: &str) -> bool {
    Command::new(program).arg("--version").stdout(Stdio::null()).status().is_ok()
}

/// The manager shows the progress of its downloads itself.
fn from_conda(packages: &str, folder: &Path) -> Result<()> {
    let manager = CONDA_MANAGERS.into_iter().find(|manager| is_present(manager)).context(
        "that needs micromamba, mamba or conda. micromamba is one file and needs no root; its \
         manual, at mamba.readthedocs.io, says how to get it",
    )?;
    let mut command = Command::new(manager);
    command.args([
        "create",
        "--yes",
        "--override-channels",
        "--channel",
        "conda-forge",
        "--prefix",
    ]);
    command.arg(folder).args(packages.split(' ')).stdout(std::io::stderr());
    run(&mut command).with_context(|| format!("{manager} could not get {packages}"))
}

fn from_apt(package: &str, folder: &Path) -> Result<()> {
    ensure!(
        is_present("apt-get"),
        "it comes from the package {package} of Debian or Ubuntu. Copy that package's files \
         `libomptarget-*.bc` to a folder, and name the folder in OFFHOST_DEVICE_RUNTIME"
    );
    let downloads = tempfile::tempdir()?;
    let mut apt = Command::new("apt-get");
    run(apt.args(["download", package]).current_dir(&downloads).stdout(std::io::stderr()))
        .with_context(|| format!("apt-get could not get {package}; `apt-get update` may help"))?;
    let archive =
        fs::read_dir(&downloads)?.next().context("apt-get has downloaded nothing")??.path();
    run(Command::new("dpkg-deb").arg("--extract").arg(archive).arg(folder))
}
