//! Finds what only GPU code needs: LLVM's device runtime, and each vendor's maths and tools.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use offhost_image::Architecture;

use super::{Installed, SET_UP, Toolchain};
use crate::gpu::{Gpu, Vendor};

const RUNTIME_VARIABLE: &str = "OFFHOST_DEVICE_RUNTIME";
const CUDA_VARIABLE: &str = "CUDA_PATH";
const ROCM_VARIABLE: &str = "ROCM_PATH";

const RUNTIME_FOLDER: &str = "usr/lib/llvm-19/lib";
pub const LIBDEVICE: &str = "nvvm/libdevice/libdevice.10.bc";

/// ROCm's maths library is configured by linking one bitcode file for each setting.
const AMD_SETTINGS: [&str; 5] = [
    "abi_version_500",
    "correctly_rounded_sqrt_on",
    "daz_opt_off",
    "finite_only_off",
    "unsafe_math_off",
];

fn find(what: &str, variable: &str, places: &[PathBuf], file: &str) -> Result<PathBuf> {
    places.iter().find(|place| place.join(file).exists()).cloned().with_context(|| {
        format!("{what} is in none of {places:?}; set {variable} to its folder, or {SET_UP}")
    })
}

/// Finds the folder of LLVM's device runtime, which has a bitcode file for each GPU.
pub fn find_device_runtimes(installed: &Installed) -> Result<PathBuf> {
    let part = format!("device-runtime/{RUNTIME_FOLDER}");
    let places = installed.places(RUNTIME_VARIABLE, &part, &[Path::new("/").join(RUNTIME_FOLDER)]);
    find(
        "LLVM 19's OpenMP runtime for GPUs",
        RUNTIME_VARIABLE,
        &places,
        "libomptarget-nvptx-sm_80.bc",
    )
}

pub fn find_cuda(installed: &Installed) -> Result<PathBuf> {
    let places = installed.places(
        CUDA_VARIABLE,
        "cuda",
        &["/usr/local/cuda".into(), "/usr/lib/cuda".into()],
    );
    find("CUDA's maths library", CUDA_VARIABLE, &places, LIBDEVICE)
}

/// Finds the folder with ROCm's bitcode.
pub fn find_rocm(installed: &Installed) -> Result<PathBuf> {
    let prefixes = installed.places(ROCM_VARIABLE, "rocm", &["/opt/rocm".into()]);
    let within =
        |prefix: &PathBuf| ["amdgcn/bitcode", "lib/amdgcn/bitcode"].map(|it| prefix.join(it));
    find(
        "ROCm's maths library",
        ROCM_VARIABLE,
        &Vec::from_iter(prefixes.iter().flat_map(within)),
        "ocml.bc",
    )
}

impl Toolchain {
    pub fn device_runtime(&self, gpu: Gpu) -> Result<PathBuf> {
        let folder = find_device_runtimes(&self.installed)?;
        let file = |name: &str| {
            Some(folder.join(format!("libomptarget-{name}.bc"))).filter(|it| it.exists())
        };
        let found = match gpu.architecture {
            // NVIDIA's GPUs run what was written for earlier ones.
            Architecture::Nvidia(sm) => {
                (0..=sm.number.min(1000)).rev().find_map(|it| file(&format!("nvptx-sm_{it}")))
            }
            _ => file(&format!("amdgpu-{}", gpu.processor())),
        };
        found.with_context(|| {
            format!(
                "LLVM 19 has no OpenMP runtime for {gpu}; of AMD's GPUs it serves {}",
                served(&folder)
            )
        })
    }

    /// Returns the bitcode files of the vendor's maths library. Each may depend on those after it.
    pub fn gpu_maths(&self, gpu: Gpu) -> Result<Vec<PathBuf>> {
        if gpu.vendor() == Vendor::Nvidia {
            return Ok(vec![find_cuda(&self.installed)?.join(LIBDEVICE)]);
        }
        let (folder, processor) = (find_rocm(&self.installed)?, gpu.processor());
        let wavefronts = if processor.starts_with("gfx1") { "off" } else { "on" };
        let own =
            [processor.replace("gfx", "isa_version_"), format!("wavefrontsize64_{wavefronts}")];
        let settings = AMD_SETTINGS.into_iter().chain(own.iter().map(String::as_str));
        // Later versions of ROCm do without some of the settings.
        let settings =
            settings.map(|name| folder.join(format!("oclc_{name}.bc"))).filter(|it| it.exists());
        Ok(["ocml.bc", "ockl.bc"]
            .map(|name| folder.join(name))
            .into_iter()
            .chain(settings)
            .collect())
    }

    pub fn ptxas(&self) -> Option<PathBuf> {
        Some(find_cuda(&self.installed).ok()?.join("bin/ptxas")).filter(|ptxas| ptxas.exists())
    }
}

fn served(folder: &Path) -> String {
    let processor = |entry: fs::DirEntry| {
        Some(
            entry
                .file_name()
                .to_str()?
                .strip_prefix("libomptarget-amdgpu-")?
                .strip_suffix(".bc")?
                .to_owned(),
        )
    };
    let mut names: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(processor).collect();
    names.sort();
    names.join(", ")
}
