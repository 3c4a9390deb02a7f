//! Describes an NVIDIA GPU, and finds its device node.

use std::ffi::c_int;
use std::path::PathBuf;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{CUcomputemode, CUdevice, CUdevice_attribute};

use super::driver::Driver;
use crate::machine::reaches_host_memory;
use crate::process::backend::Outcome;
use crate::protocol::{Listed, Location};
use crate::{Description, DeviceId, Family};

/// A new context has a stack of this size for every thread that the GPU can hold at once.
pub const CONTEXT_STACK_BYTES: u64 = 1024;
/// A context takes a fixed amount of memory, plus an amount for each resident thread that includes
/// its stack. For an H100 this estimate is 590 MiB, where driver 595 asks for 513.
const CONTEXT_BASE_BYTES: u64 = 128 << 20;
const CONTEXT_THREAD_BYTES: u64 = 1792;

pub fn describe(driver: &Driver, ordinal: c_int) -> Outcome<Listed> {
    let device = driver.device(ordinal)?;
    let attribute = |attribute: CUdevice_attribute| driver.attribute(device, attribute as u32);
    let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let has_hmm = attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)? != 0;
    let description = Description {
        id: DeviceId { family: Family::Cuda, ordinal: ordinal as u16 },
        name: driver.name(device)?,
        architecture: format!("sm_{major}{minor}"),
        memory_bytes: driver.total_memory(device)?,
        context_bytes: CONTEXT_BASE_BYTES
            + CONTEXT_THREAD_BYTES * resident_threads(driver, device)?,
        is_exclusive_process: attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)?
            == CUcomputemode::CU_COMPUTEMODE_EXCLUSIVE_PROCESS as u32,
        compute_units: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        max_block_threads: attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        max_shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
            .max(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?),
        warnings: Vec::from_iter(has_hmm.then(|| reaches_host_memory("HMM"))),
    };
    let identity = identity(driver.uuids(device)?);
    let location = node(&driver.pci_address(device)?).map(|node| Location { node, identity });
    Ok(Listed { description, location })
}

/// Returns how many threads the GPU can hold at once.
pub fn resident_threads(driver: &Driver, device: CUdevice) -> Outcome<u64> {
    let attribute =
        |attribute: CUdevice_attribute| driver.attribute(device, attribute as u32).map(u64::from);
    Ok(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
        * attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?)
}

/// Formats the UUID as `CUDA_VISIBLE_DEVICES` takes it.
fn identity([whole, own]: [[u8; 16]; 2]) -> String {
    let kind = if whole == own { "GPU" } else { "MIG" };
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&own[group]));
    format!("{kind}-{}", groups.join("-"))
}

/// Reads the GPU's `/dev/nvidiaN` from `/proc`, because N follows neither the driver's order of
/// GPUs nor that of their PCI addresses.
fn node(pci_address: &str) -> Option<PathBuf> {
    let path = format!("/proc/driver/nvidia/gpus/{}/information", pci_address.to_lowercase());
    let information = std::fs::read_to_string(path).ok()?;
    let minor = information.lines().find_map(|line| line.strip_prefix("Device Minor:"))?;
    Some(format!("/dev/nvidia{}", minor.trim().parse::<u32>().ok()?).into())
}
