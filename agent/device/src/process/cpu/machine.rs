//! Describes this machine's processor as a device.

use std::io::{BufRead, BufReader};

use offhost_core::KernelLimits;
use offhost_image::Architecture;

use crate::{Description, DeviceId, machine_memory};

/// These are at least as high as any GPU's, so that every launch which suits a GPU runs here too.
pub const LIMITS: KernelLimits = KernelLimits {
    block_threads: 1024,
    axis_threads: u64::MAX,
    shared_bytes: 256 << 10,
    stacks: None,
};

pub fn describe() -> Description {
    Description {
        id: DeviceId::CPU,
        name: model_name().unwrap_or_default(),
        architecture: Architecture::X86(level()).to_string(),
        memory_bytes: machine_memory(),
        context_bytes: 0,
        is_exclusive_process: false,
        compute_units: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32),
        max_block_threads: LIMITS.block_threads,
        max_shared_bytes: LIMITS.shared_bytes,
        warnings: Vec::new(),
    }
}

fn model_name() -> Option<String> {
    let mut lines = BufReader::new(std::fs::File::open("/proc/cpuinfo").ok()?).lines();
    let line = lines.find_map(|line| line.ok().filter(|line| line.starts_with("model name")))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}

/// Returns the processor's microarchitecture level, as the x86-64 psABI defines it.
fn level() -> u8 {
    macro_rules! has {
        ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    let levels = [
        has!("cmpxchg16b" "popcnt" "sse3" "ssse3" "sse4.1" "sse4.2"),
        has!("avx" "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe" "xsave"),
        has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl"),
    ];
    1 + levels.iter().take_while(|&&has| has).count() as u8
}
