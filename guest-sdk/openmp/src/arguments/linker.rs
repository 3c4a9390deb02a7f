//! Handles the native linker's options that `wasm-ld` does not accept.

use anyhow::{Context, Result};

use super::input::Input;

#[rustfmt::skip]
pub const BUILT_IN_LIBRARIES: &[&str] = &[
    "c", "m", "rt", "dl", "pthread", "atomic", "gcc", "omp", "gomp", "omptarget",
    "omptarget.devicertl", "stdc++", "stdc++fs", "c++", "c++abi",
];

/// Linking any of these selects the guest's own CUDA runtime. A call to the driver API then fails
/// at the link, by name.
pub const CUDA_LIBRARIES: &[&str] = &["cudart", "cudart_static", "cudadevrt", "cuda"];

#[rustfmt::skip]
pub const CLOSED_LIBRARIES: &[&str] = &[
    "cublas", "cublasLt", "cudnn", "cufft", "curand", "cusolver", "cusparse", "cutensor", "nccl",
    "nppc", "nvjpeg", "nvrtc", "nvidia-ml",
];

/// Options that only apply to shared libraries or ELF, each with whether it takes a value.
#[rustfmt::skip]
const IGNORED: &[(&str, bool)] = &[
    ("-rpath", true), ("--rpath", true), ("-rpath-link", true), ("--as-needed", false),
    ("--no-as-needed", false), ("--start-group", false), ("--end-group", false),
    ("-Bsymbolic", false), ("-Bsymbolic-functions", false), ("-z", true),
    ("--no-undefined", false), ("--sort-common", false), ("--hash-style", true),
    ("--enable-new-dtags", false), ("--disable-new-dtags", false), ("--eh-frame-hdr", false),
];

/// A guest cannot have more memory than this.
const MOST_STACK_BYTES: u64 = 256 << 30;

/// Removes those options from the inputs. Returns the stack size, if they set one.
pub fn take_options(inputs: &mut Vec<Input>) -> Result<Option<u64>> {
    let (mut is_value, mut stack_size) = (false, None);
    inputs.retain(|input| {
        let Input::ForLinker(argument) = input else { return true };
        let text = argument.to_string_lossy();
        let (name, value) = text.split_once('=').map_or((&*text, None), |(n, v)| (n, Some(v)));
        let is_stack_size = is_value && name == "stack-size" || name == "-zstack-size";
        if is_stack_size {
            stack_size = value.map(str::to_owned);
        }
        let ignored = IGNORED.iter().find(|(option, _)| *option == name);
        let takes_next = ignored.is_some_and(|&(_, takes_value)| takes_value && value.is_none());
        !std::mem::replace(&mut is_value, takes_next) && ignored.is_none() && !is_stack_size
    });
    stack_size.as_deref().map(stack_bytes).transpose()
}

fn stack_bytes(text: &str) -> Result<u64> {
    let bytes = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    bytes.ok().filter(|bytes| (1..MOST_STACK_BYTES).contains(bytes)).with_context(|| {
        format!("stack-size is {text:?}; give a number of bytes below 256 GiB, as in 67108864")
    })
}
