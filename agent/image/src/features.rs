//! What LLVM's compilers and libraries add to an image for a runtime to act on. Each is known by a
//! symbol.

use crate::Symbols;

/// Four 64-bit words in which a device's `malloc` counts: allocations, their total, least and most.
pub const POOL_TRACKER: &str = "__omp_rtl_device_memory_pool_tracker";
/// The address and the size of the memory that this `malloc` hands out.
pub const POOL: &str = "__omp_rtl_device_memory_pool";
/// A pointer that the HSA back end sets, to the ring in which kernels leave what they print.
pub const PRINT_BUFFER: &str = "offhost_print_buffer";
/// LLVM renamed it in version 20.
const RPC_CLIENTS: [&str; 2] = ["__llvm_rpc_client", "__llvm_libc_rpc_client"];

/// Something that an image may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    /// A kernel to run at load.
    Constructors,
    /// A kernel to run at unload.
    Destructors,
    /// [`POOL_TRACKER`].
    PoolTracker,
    /// The device's end of the calls by which LLVM's C library asks its host to print, for one.
    RpcClient,
}

impl Feature {
    /// Every one.
    pub const ALL: [Self; 4] =
        [Self::Constructors, Self::Destructors, Self::PoolTracker, Self::RpcClient];

    /// What it is, in words.
    pub fn name(self) -> &'static str {
        match self {
            Self::Constructors => "constructors",
            Self::Destructors => "destructors",
            Self::PoolTracker => "a memory-pool tracker",
            Self::RpcClient => "an LLVM RPC client",
        }
    }
}

/// A kernel that calls an image's constructors or destructors, from one thread.
#[derive(Debug)]
pub struct Hook {
    /// Its name.
    pub kernel: String,
    /// NVIDIA's tools build no array of the functions, so the runtime must. These globals hold
    /// their addresses, in order of priority.
    pub functions: Vec<Box<str>>,
    /// The globals that take the start and the end of that array.
    pub bounds: Option<[String; 2]>,
}

impl Symbols {
    /// Whether the image has a feature.
    pub fn has(&self, feature: Feature) -> bool {
        match feature {
            Feature::Constructors | Feature::Destructors => self.hook(feature).is_some(),
            Feature::PoolTracker => self.globals.contains_key(POOL_TRACKER),
            Feature::RpcClient => RPC_CLIENTS.iter().any(|name| self.globals.contains_key(*name)),
        }
    }

    /// How to run the constructors or the destructors, if there are any.
    pub fn hook(&self, feature: Feature) -> Option<Hook> {
        let phase = match feature {
            Feature::Constructors => "init",
            Feature::Destructors => "fini",
            _ => return None,
        };
        let present = |kernel: String| self.kernels.contains_key(&*kernel).then_some(kernel);
        if let Some(kernel) = present(format!("amdgcn.device.{phase}")) {
            return Some(Hook { kernel, functions: Vec::new(), bounds: None });
        }
        let kernel = present(format!("nvptx$device${phase}"))?;
        let prefix = format!("__{phase}_array_object_");
        let mut functions: Vec<_> =
            self.globals.keys().filter(|name| name.starts_with(&prefix)).cloned().collect();
        let priority = |name: &str| name.rsplit('_').next()?.parse::<u32>().ok();
        functions.sort_by_cached_key(|name| (priority(name).unwrap_or(u32::MAX), name.clone()));
        let bounds = ["start", "end"].map(|bound| format!("__{phase}_array_{bound}"));
        Some(Hook { kernel, functions, bounds: Some(bounds) })
    }
}
