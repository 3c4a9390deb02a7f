//! What went wrong, in words.
//!
//! After a fault no signal need ever change, and the main thread may be blocked inside the runtime.
//! So the runtime's own thread, which reports the fault, ends the process.

use std::fs::File;
use std::io::ErrorKind;

use anyhow::anyhow;

use super::sys::*;
use crate::process::backend::Failure;
use crate::process::crash;

const DRIVER_NODE: &str = "/dev/kfd";

const REASONS: [(u32, &str); 8] = [
    (AMD_MEMORY_FAULT_PAGE_NOT_PRESENT, "nothing is mapped there"),
    (AMD_MEMORY_FAULT_READ_ONLY, "the page is read-only"),
    (AMD_MEMORY_FAULT_NX, "the page holds no code"),
    (AMD_MEMORY_FAULT_HOST_ONLY, "the page is the host's alone"),
    (AMD_MEMORY_FAULT_DRAMECC, "the GPU's memory failed its ECC check"),
    (AMD_MEMORY_FAULT_SRAMECC, "the GPU's registers or caches failed their ECC check"),
    (AMD_MEMORY_FAULT_HANG, "the GPU hung and was reset"),
    (AMD_MEMORY_FAULT_IMPRECISE, "the address is not exact"),
];

pub fn report_event(event: &Event) -> ! {
    if event.event_type != AMD_GPU_MEMORY_FAULT_EVENT {
        crash::end(&format!("the GPU has failed (HSA system event {})", event.event_type));
    }
    let MemoryFault { virtual_address, fault_reason_mask, .. } = event.memory_fault;
    let reasons = REASONS.iter().filter(|(bit, _)| fault_reason_mask & bit != 0);
    let reasons: String = reasons.flat_map(|(_, reason)| ["; ", reason]).collect();
    crash::end(&format!("GPU memory fault at address {virtual_address:#x}{reasons}"))
}

pub fn report_stopped_queue(meaning: &str) -> ! {
    crash::end(&format!("the GPU stopped a queue: {meaning}"))
}

/// The runtime says that it is out of resources whatever keeps it from the driver.
pub fn explain_start((Failure::Refused(cause) | Failure::Fatal(cause)): Failure) -> Failure {
    let Err(error) = File::options().read(true).write(true).open(DRIVER_NODE) else {
        return cause.context("the ROCm runtime does not start").into();
    };
    Failure::Refused(match error.kind() {
        ErrorKind::NotFound => anyhow!(
            "no AMD GPU: {DRIVER_NODE} does not exist; the amdgpu driver makes it, and a container \
             must be given it"
        ),
        ErrorKind::PermissionDenied => {
            anyhow!("this user may not open {DRIVER_NODE}; its group, usually `render`, may")
        }
        _ => anyhow!("cannot open {DRIVER_NODE}: {error}"),
    })
}
