//! How clang is asked for the IR of each side.
//!
//! Both sides are read by the front end for wasm64, with the same headers and macros. So a type
//! has one layout and a template one name, whatever a header does with `__SSE2__` and its kin. The
//! device's IR becomes x86-64's only afterwards.

use std::path::Path;
use std::process::Command;

use crate::arguments::joined;
use crate::libraries::Libraries;
use crate::toolchain::{DEVICE_TRIPLE, HOST_TARGET, HOST_TRIPLE, Toolchain};

/// Emscripten's own triple would define the first three, but it aligns `long double`, `malloc` and
/// `new` to 8 bytes, where x86-64 has 16. The rest make `int64_t` a `long`, as it is on Linux.
pub const PLATFORM_MACROS: &str = "-D__EMSCRIPTEN__ -D__unix__ -D__unix \
    -U__INT64_TYPE__ -D__INT64_TYPE__=long -U__UINT64_TYPE__ -D__UINT64_TYPE__=__SIZE_TYPE__";

#[rustfmt::skip]
const BOTH_SIDES: &[&str] = &[
    HOST_TARGET, "-D__OFFHOST__", "-msimd128", "-fmath-errno",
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
const DEVICE_SIDE: &[&str] = &[
    "-include", "offhost/device.h",
    // The host's side has had its warnings.
    "-w",
    // Its exceptions unwind in x86-64's way, but headers must see no difference.
    "-D__WASM_EXCEPTIONS__", "-D__wasm_exception_handling__",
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
    Device,
}

/// clang with the platform's headers and macros, and no OpenMP.
pub fn plain(toolchain: &Toolchain, libraries: &Libraries, side: Side) -> Command {
    let mut clang = toolchain.command("clang");
    clang.args(BOTH_SIDES).args(PLATFORM_MACROS.split_whitespace());
    clang.arg(joined("--sysroot=", libraries.sysroot()));
    match side {
        Side::Host => clang.arg("-fwasm-exceptions"),
        Side::Device => clang.args(DEVICE_SIDE),
    };
    clang
}

/// These come last, so that the user's own folders are searched first.
pub fn add_system_headers(clang: &mut Command, libraries: &Libraries) {
    clang.arg("-isystem").arg(libraries.headers());
    clang.arg("-isystem").arg(libraries.sysroot().join("include/compat"));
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
        Side::Device => clang
            .args(["-Xclang=-fopenmp-is-target-device", "-Xclang=-aux-triple"])
            .arg(joined("-Xclang=", HOST_TRIPLE)),
    };
}

/// The device's side learns from the host's which regions to compile.
pub fn add_host_bitcode(clang: &mut Command, bitcode: &Path) {
    clang.arg("-Xclang=-fopenmp-host-ir-file-path").arg(joined("-Xclang=", bitcode));
}
