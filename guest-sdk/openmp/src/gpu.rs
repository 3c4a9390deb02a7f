//! The GPUs that a program is built for, and the flags that LLVM's tools need for each.

use std::fmt;

use anyhow::{Result, bail, ensure};
use offhost_image::{Architecture, Format, Sm};

use crate::toolchain::{Toolchain, output_of};

/// The oldest NVIDIA GPU that has every instruction which LLVM's device runtime uses.
const OLDEST_FOR_OPENMP: u32 = 70;

/// NVIDIA's driver provides these to every module.
pub const NVIDIA_DRIVER_FUNCTIONS: &[&str] = &["vprintf", "malloc", "free", "__assertfail"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Vendor {
    Nvidia,
    Amd,
}

impl Vendor {
    /// Returns the vendor of a target triple such as `nvptx64-nvidia-cuda`, or GCC's `nvptx-none`.
    pub fn of_triple(triple: &str) -> Option<Self> {
        [("nvptx", Self::Nvidia), ("amdgcn", Self::Amd)]
            .into_iter()
            .find_map(|(start, vendor)| triple.starts_with(start).then_some(vendor))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// This is always NVIDIA's or AMD's.
    pub architecture: Architecture,
}

impl Gpu {
    /// The newest GPU whose code the simulator runs.
    pub const SIMULATED: Self =
        Self { architecture: Architecture::Nvidia(Sm { number: 80, suffix: None }) };

    pub fn vendor(self) -> Vendor {
        match self.architecture {
            Architecture::Amd(_) => Vendor::Amd,
            _ => Vendor::Nvidia,
        }
    }

    pub fn can_be_simulated(self) -> bool {
        Self::SIMULATED.architecture.runs(Format::Ptx, self.architecture)
    }

    /// Parses a name such as `sm_80` or `gfx90a:xnack-`.
    pub fn named(name: &str) -> Result<Self> {
        match name.parse() {
            Ok(architecture @ (Architecture::Nvidia(_) | Architecture::Amd(_))) => {
                Ok(Self { architecture })
            }
            _ => bail!("{name:?} names no GPU; NVIDIA's are like sm_80, and AMD's like gfx90a"),
        }
    }

    /// Returns the processor's name without features such as `:xnack-`.
    pub fn processor(self) -> String {
        self.to_string().split(':').next().unwrap_or_default().to_owned()
    }

    pub fn format(self) -> Format {
        match self.vendor() {
            Vendor::Nvidia => Format::Ptx,
            Vendor::Amd => Format::CodeObject,
        }
    }

    /// Returns clang's flags for this GPU, which serve both for source and for IR.
    pub fn flags(self) -> [String; 4] {
        let (triple, processor) = match self.vendor() {
            Vendor::Nvidia => ("nvptx64-nvidia-cuda", "-march"),
            Vendor::Amd => ("amdgcn-amd-amdhsa", "-mcpu"),
        };
        [
            format!("--target={triple}"),
            format!("{processor}={self}"),
            self.version_flag(),
            "-nogpulib".into(),
        ]
    }

    /// Returns the flag that selects the PTX or code object version.
    pub fn version_flag(self) -> String {
        match self.architecture {
            Architecture::Nvidia(sm) => format!("--cuda-feature=+ptx{}", ptx_version(sm.number)),
            // ROCm 6.0 cannot read a later version.
            _ => "-mcode-object-version=5".into(),
        }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.architecture.fmt(f)
    }
}

/// Returns the PTX version of CUDA 12.1, which first allowed 32 KiB of parameters, or a later one
/// if the GPU needs it.
fn ptx_version(sm: u32) -> u32 {
    match sm {
        ..=90 => 81,
        100 | 101 | 120 => 87,
        110 => 90,
        _ => 88,
    }
}

/// The GPUs that the command line asks for.
#[derive(Debug, Default)]
pub struct GpuRequests {
    pub named: Vec<Gpu>,
    /// The vendors that a triple selects. Each still needs a processor.
    pub vendors: Vec<Vendor>,
    pub wants_native: bool,
}

impl GpuRequests {
    /// Adds the value of `--offload-arch=` or `-march=`.
    pub fn add_processors(&mut self, names: &str) -> Result<()> {
        for name in names.split(',') {
            match name {
                "native" => self.wants_native = true,
                _ if name == "host" || name.starts_with("x86") => {}
                _ => {
                    let gpu = Gpu::named(name)?;
                    let is_old = matches!(gpu.architecture, Architecture::Nvidia(sm) if sm.number < OLDEST_FOR_OPENMP);
                    ensure!(!is_old, "{name} is too old; the oldest is sm_{OLDEST_FOR_OPENMP}");
                    self.named.push(gpu);
                }
            }
        }
        Ok(())
    }

    /// Adds the value of `-fopenmp-targets=` or `-foffload=`.
    pub fn add_triples(&mut self, triples: &str) -> Result<()> {
        for triple in triples.split(',').filter(|triple| !triple.starts_with("x86_64")) {
            let Some(vendor) = Vendor::of_triple(triple) else {
                bail!(
                    "regions cannot be built for {triple:?}, only for x86_64, nvptx64 and amdgcn"
                );
            };
            self.vendors.push(vendor);
        }
        Ok(())
    }

    /// Returns the GPUs to build for. Where no processor is named, this machine's GPUs are used.
    pub fn resolve(&self, toolchain: &Toolchain) -> Result<Vec<Gpu>> {
        let has = |gpus: &[Gpu], vendor| gpus.iter().any(|gpu| gpu.vendor() == vendor);
        let mut gpus = self.named.clone();
        let unnamed: Vec<_> = self.vendors.iter().filter(|&&vendor| !has(&gpus, vendor)).collect();
        if self.wants_native || !unnamed.is_empty() {
            let is_wanted = |gpu: &Gpu| self.wants_native || unnamed.contains(&&gpu.vendor());
            gpus.extend(installed(toolchain).into_iter().filter(is_wanted));
        }
        ensure!(
            has(&gpus, Vendor::Amd) || !self.vendors.contains(&Vendor::Amd),
            "this machine has no AMD GPU, so name one, as with --offload-arch=gfx90a"
        );
        let lacks_nvidia = self.vendors.contains(&Vendor::Nvidia) && !has(&gpus, Vendor::Nvidia);
        if lacks_nvidia || (self.wants_native && gpus.is_empty()) {
            gpus.push(Gpu::SIMULATED);
        }
        gpus.sort_by_cached_key(Gpu::to_string);
        gpus.dedup();
        Ok(gpus)
    }
}

/// Lists this machine's GPUs. LLVM's tool fails if it finds no driver, which counts as no GPU.
pub fn installed(toolchain: &Toolchain) -> Vec<Gpu> {
    let names =
        output_of(&mut toolchain.command("offload-arch")).map(|it| it.stdout).unwrap_or_default();
    String::from_utf8_lossy(&names).lines().filter_map(|name| Gpu::named(name).ok()).collect()
}
