//! Optional features that LLVM's compilers and libraries add to an image, for the runtime to act
//! on. Each is detected by a symbol.

use crate::symbols::Symbols;

/// The symbol of the statistics that a device's `malloc` keeps in four 64-bit words: the number of
/// allocations, and their total, least and greatest size.
pub const POOL_TRACKER: &str = "__omp_rtl_device_memory_pool_tracker";
/// The symbol that holds the address and size of the pool that the device's `malloc` allocates
/// from.
pub const POOL: &str = "__omp_rtl_device_memory_pool";
/// The symbol that the HSA back end points at the ring buffer for kernels' `printf` output.
pub const PRINT_BUFFER: &str = "offhost_print_buffer";
/// The two names of LLVM's RPC client, which was renamed in version 20.
const RPC_CLIENTS: [&str; 2] = ["__llvm_rpc_client", "__llvm_libc_rpc_client"];

/// An optional feature of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    /// A kernel to run at load.
    Constructors,
    /// A kernel to run at unload.
    Destructors,
    /// The statistics at [`POOL_TRACKER`].
    PoolTracker,
    /// The device's end of the RPC protocol by which LLVM's C library calls the host, for example
    /// to print.
    RpcClient,
}

impl Feature {
    /// All features.
    pub const ALL: [Self; 4] =
        [Self::Constructors, Self::Destructors, Self::PoolTracker, Self::RpcClient];

    /// Returns the feature's name for messages.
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
    /// The kernel's name.
    pub kernel: String,
    /// The globals that hold the functions' addresses, in order of priority. NVIDIA's tools do not
    /// gather them into an array, so the runtime must.
    pub functions: Vec<Box<str>>,
    /// The globals that the runtime sets to the start and the end of that array.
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

    /// Describes how to run the constructors or the destructors, if the image has any.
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
