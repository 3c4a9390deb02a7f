//! The clang commands that compile each side's IR to an object file.

use std::process::Command;

use crate::gpu::Gpu;
use crate::toolchain::{DEVICE_TRIPLE, HOST_TARGET, Toolchain};

#[rustfmt::skip]
pub const HOST_EXCEPTIONS: &[&str] = &[
    "-fwasm-exceptions", "-mllvm", "-wasm-use-legacy-eh=false", "-mllvm", "-wasm-enable-sjlj",
    // clang does not mark OpenMP's calls as part of the `catch` around them, and LLVM would then
    // delete them as unreachable.
    "-mllvm", "-disable-cleanups",
];

/// Without this, `sqrtf` of NVIDIA's maths library may be wrong in its last bit.
pub const EXACT_ROOTS: &str = "-nvvm-reflect-add=__CUDA_PREC_SQRT=1";

#[rustfmt::skip]
const DEVICE: &[&str] = &[
    "-target", DEVICE_TRIPLE, "-c", "-w", "-fPIC", "-ffunction-sections", "-fdata-sections",
    // These send indirect calls through the thunk in `device/indirect.c`.
    "-Xclang=-target-feature", "-Xclang=+retpoline-indirect-calls",
    "-Xclang=-target-feature", "-Xclang=+retpoline-external-thunk",
];

/// LLVM's options for the checked image.
#[rustfmt::skip]
const INSTRUMENTATION: &[&str] = &[
    // The pass only inserts calls, and keeps no shadow memory.
    "-asan-instrumentation-with-call-threshold=0", "-asan-kernel-mem-intrinsic-prefix",
    "-asan-stack=0", "-asan-globals=0", "-asan-constructor-kind=none",
    // It would skip a store after a load of the same address, and accesses to global variables.
    "-asan-opt-same-temp=0", "-asan-opt-globals=0",
    // It runs before the vectorisers, which may load more than the source does.
    "-sanitizer-early-opt-ep",
    // Merged calls would have no source line.
    "-enable-tail-merge=0", "-simplifycfg-hoist-common=0", "-simplifycfg-sink-common=0",
];

pub fn host(toolchain: &Toolchain) -> Command {
    let mut clang = toolchain.command("clang");
    clang.args([HOST_TARGET, "-w", "-msimd128", "-matomics"]).args(HOST_EXCEPTIONS);
    // wasmtime makes a call of each `memory.fill`, and clang clears 104 bytes for each launch.
    clang.args(["-mllvm", "-max-store-memset=16"]);
    clang
}

pub fn device(toolchain: &Toolchain) -> Command {
    let mut clang = toolchain.command("clang");
    clang.args(DEVICE);
    clang
}

/// Makes a [`device`] command compile for the checked image. Call it after adding the user's flags.
pub fn instrumented(clang: &mut Command) -> &mut Command {
    // With a call for each access, unrolling and vectorising would only cost time.
    clang.args([
        "-fsanitize=kernel-address",
        "-fno-unroll-loops",
        "-fno-vectorize",
        "-fno-slp-vectorize",
    ]);
    clang.args(INSTRUMENTATION.iter().flat_map(|option| ["-mllvm", option]))
}

pub fn gpu(toolchain: &Toolchain, gpu: Gpu) -> Command {
    let mut clang = toolchain.command("clang");
    clang.args(gpu.flags()).arg("-w");
    clang
}
