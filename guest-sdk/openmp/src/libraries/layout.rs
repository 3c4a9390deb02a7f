//! Where the built libraries are.

use std::path::{Path, PathBuf};

/// Emscripten's libraries, in link order. `runtime/libc` builds the allocator and `printf`.
pub const SYSTEM_LIBRARIES: [&str; 7] = [
    "libc++-mt-wasmexcept",
    "libc++abi-mt-wasmexcept",
    "libunwind-mt-wasmexcept",
    // This implements the calls that libc would otherwise make to JavaScript.
    "libstandalonewasm-memgrow-pure",
    "libc-mt",
    "libcompiler_rt-wasmsjlj-mt",
    "libstubs",
];

pub const GUEST_ARCHIVE: &str = "guest.a";
pub const CXX_ARCHIVE: &str = "cxx.a";
pub const DEVICE_ARCHIVE: &str = "device.a";
pub const CHECKED_ARCHIVE: &str = "checked.a";
pub const CUDA_ARCHIVE: &str = "cuda.a";

/// The folders of the built libraries. Each is named by a hash of everything that goes into it.
pub struct Libraries {
    /// Emscripten's C and C++ libraries, for the host.
    pub(super) system: PathBuf,
    /// The parts of those libraries that the CPU device needs too.
    pub(super) device: PathBuf,
    /// The archives and headers that are built from `runtime/`.
    pub(super) runtime: PathBuf,
    /// CUDA's runtime, for a program that has CUDA.
    pub(super) cuda: Option<PathBuf>,
}

impl Libraries {
    pub fn sysroot(&self) -> PathBuf {
        self.system.join("cache/sysroot")
    }

    /// Returns the folder of offhost's own headers, which are searched before Emscripten's and
    /// amend them.
    pub fn headers(&self) -> PathBuf {
        self.runtime.join("include")
    }

    /// Returns Emscripten's archives, in link order.
    pub fn system_archives(&self) -> impl Iterator<Item = PathBuf> {
        let folder = self.sysroot().join("lib/wasm64-emscripten");
        SYSTEM_LIBRARIES.iter().map(move |name| folder.join(format!("{name}.a")))
    }

    pub fn guest_runtime(&self) -> PathBuf {
        self.runtime.join(GUEST_ARCHIVE)
    }

    /// Returns the archive that amends libc++. A program links only the parts that it needs.
    pub fn cxx_runtime(&self) -> PathBuf {
        self.runtime.join(CXX_ARCHIVE)
    }

    /// Returns a folder of empty archives such as `libm.a`, for CMake to find when a program links
    /// them by name.
    pub fn placeholders(&self) -> &Path {
        &self.runtime
    }

    pub fn cuda_runtime(&self) -> Option<PathBuf> {
        Some(self.cuda.as_ref()?.join(CUDA_ARCHIVE))
    }

    pub fn cuda_headers(&self) -> Option<PathBuf> {
        Some(self.cuda.as_ref()?.join("include"))
    }

    pub fn device_runtime(&self) -> PathBuf {
        self.runtime.join(DEVICE_ARCHIVE)
    }

    /// Returns the archive that the checked image needs in addition to the device's runtime.
    pub fn checked_runtime(&self) -> PathBuf {
        self.runtime.join(CHECKED_ARCHIVE)
    }

    /// Returns the sources that a GPU's image needs in addition to LLVM's device runtime.
    pub fn gpu_sources(&self) -> [PathBuf; 2] {
        ["gpu/bridge.c", "gpu/maths.c"].map(|name| self.runtime.join(name))
    }

    pub fn device_library(&self) -> PathBuf {
        self.device.join("libraries.a")
    }
}
