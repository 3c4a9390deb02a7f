//! How clang is asked for the IR of each side.
//!
//! The host's side and the CPU device's are both read by the front end for wasm64, with the same
//! headers and macros. So a type has one layout and a template one name, whatever a header does
//! with `__SSE2__` and its kin. The device's IR becomes x86-64's only afterwards. A GPU has its own
//! front end, which takes the host's types and macros, and reads the same headers.

use std::path::Path;
use std::process::Command;

use crate::arguments::joined;
use crate::gpu::Gpu;
use crate::libraries::Libraries;
use crate::toolchain::{DEVICE_TRIPLE, HOST_TARGET, HOST_TRIPLE, Toolchain};

/// Emscripten's own triple would define the first three, but it aligns `long double`, `malloc` and
/// `new` to 8 bytes, where x86-64 has 16. The rest make `int64_t` a `long`, as it is on Linux.
pub const PLATFORM_MACROS: &str = "-D__EMSCRIPTEN__ -D__unix__ -D__unix \
    -U__INT64_TYPE__ -D__INT64_TYPE__=long -U__UINT64_TYPE__ -D__UINT64_TYPE__=__SIZE_TYPE__";

#[rustfmt::skip]
const ALL_SIDES: &[&str] = &[
    "-D__OFFHOST__", "-fmath-errno",
    "-Wno-unused-command-line-argument",
    // libstdc++ still has these.
    "-D_LIBCPP_ENABLE_CXX17_REMOVED_AUTO_PTR", "-D_LIBCPP_ENABLE_CXX17_REMOVED_BINDERS",
    "-D_LIBCPP_ENABLE_CXX17_REMOVED_RANDOM_SHUFFLE",
    "-D_LIBCPP_ENABLE_CXX17_REMOVED_UNARY_BINARY_FUNCTION",
    // A hidden `declare target` variable gets no entry.
    "-fvisibility=default",
    // The device has threads, so a local static needs its guard.
    "-mthread-model", "posix",
];

#[rustfmt::skip]
const WASM_SIDES: &[&str] = &[HOST_TARGET, "-msimd128"];

#[rustfmt::skip]
const DEVICE_SIDES: &[&str] = &[
    // The host's side has had its warnings.
    "-w",
    // Exceptions unwind in x86-64's way or not at all, but headers must see no difference.
    "-D__WASM_EXCEPTIONS__", "-D__wasm_exception_handling__",
];

#[rustfmt::skip]
const GPU_SIDE: &[&str] = &[
    "-nogpuinc", "-nostdlibinc", "-fvisibility=protected", "-fno-threadsafe-statics",
    "-Xclang=-aux-target-feature", "-Xclang=+simd128", "-Xclang=-fconvergent-functions",
];

/// These override the user's flags for a GPU.
#[rustfmt::skip]
pub const GPU_OVERRIDES: &[&str] = &[
    // Without `errno`, clang turns calls of the maths library into intrinsics that GPUs lack.
    "-fmath-errno",
    // `ptxas` does not optimise code that has more debug information than this.
    "-gline-directives-only",
    "-fno-stack-protector",
];

/// Without these, clang numbers the lambdas of a function in the order in which it emits them,
/// which differs between the sides.
const STABLE_LAMBDA_NAMES: [&str; 3] =
    ["-Xclang=-fsycl-is-host", "-USYCL_LANGUAGE_VERSION", "-UCL_SYCL_LANGUAGE_VERSION"];

/// The IR is changed before any pass runs, and clang's patterns in it are known by their names.
pub const PLAIN_IR: [&str; 4] =
    ["-S", "-emit-llvm", "-Xclang=-disable-llvm-passes", "-fno-discard-value-names"];

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Host,
    /// The CPU device.
    Device,
    /// For OpenMP.
    Gpu(Gpu),
    /// clang's driver itself turns from the host to the GPU that it is given.
    CudaDevice,
}

/// clang with the platform's headers and macros, and no OpenMP.
pub fn plain(toolchain: &Toolchain, libraries: &Libraries, side: Side) -> Command {
    let mut clang = toolchain.command("clang");
    clang.args(ALL_SIDES).args(PLATFORM_MACROS.split_whitespace());
    clang.arg(joined("--sysroot=", libraries.sysroot()));
    match side {
        Side::Host => clang.args(WASM_SIDES).arg("-fwasm-exceptions"),
        Side::Device => {
            clang.args(WASM_SIDES).args(DEVICE_SIDES).args(["-include", "offhost/device.h"])
        }
        Side::CudaDevice => clang.args(WASM_SIDES).args(DEVICE_SIDES),
        Side::Gpu(gpu) => clang.args(gpu.flags()).args(DEVICE_SIDES).args(GPU_SIDE),
    };
    clang
}

/// These come last, so that the user's own folders are searched first.
pub fn add_system_headers(clang: &mut Command, libraries: &Libraries) {
    clang.arg("-isystem").arg(libraries.headers());
    clang.arg("-isystem").arg(libraries.sysroot().join("include/compat"));
}

/// Those that clang's driver finds by itself for wasm64, in the same order.
pub fn add_headers_for_gpu(
    clang: &mut Command,
    toolchain: &Toolchain,
    libraries: &Libraries,
    is_cxx: bool,
) {
    let headers = libraries.sysroot().join("include");
    let cxx = is_cxx.then(|| headers.join("c++/v1"));
    for folder in cxx.into_iter().chain([toolchain.builtin_headers(), headers]) {
        clang.arg("-isystem").arg(folder);
    }
}

pub fn add_openmp(clang: &mut Command, side: Side, is_cxx: bool) {
    clang.arg("-fopenmp");
    if is_cxx {
        clang.args(STABLE_LAMBDA_NAMES);
    }
    match side {
        // clang's wrappers for GPUs clash with musl's headers.
        Side::Host => clang
            .args(["--offload-host-only", "-nogpuinc"])
            .arg(joined("-fopenmp-targets=", DEVICE_TRIPLE)),
        // clang's driver cannot be given the host's IR, so the front end is asked directly.
        _ => clang
            .args(["-Xclang=-fopenmp-is-target-device", "-Xclang=-aux-triple"])
            .arg(joined("-Xclang=", HOST_TRIPLE)),
    };
}

/// The device's side learns from the host's which regions to compile.
pub fn add_host_bitcode(clang: &mut Command, bitcode: &Path) {
    clang.arg("-Xclang=-fopenmp-host-ir-file-path").arg(joined("-Xclang=", bitcode));
}
