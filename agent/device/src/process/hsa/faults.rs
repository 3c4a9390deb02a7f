//! Reports the GPU's faults, and ends the process.
//!
//! After a fault, a signal may never change and the main thread may be blocked inside the runtime.
//! So the process is ended from the runtime's own thread, which delivers the fault.

use super::printing;
use super::sys::*;
use crate::process::crash;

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
        end(&format!("the GPU has failed (HSA system event {})", event.event_type));
    }
    let MemoryFault { virtual_address, fault_reason_mask, .. } = event.memory_fault;
    let reasons = REASONS.iter().filter(|(bit, _)| fault_reason_mask & bit != 0);
    let reasons: String = reasons.flat_map(|(_, reason)| ["; ", reason]).collect();
    end(&format!("GPU memory fault at address {virtual_address:#x}{reasons}"))
}

pub fn report_stopped_queue(status_text: &str) -> ! {
    end(&format!("the GPU stopped a queue: {status_text}"))
}

/// Flushes kernels' output first, because it often explains the fault, as a failed assertion does.
fn end(cause: &str) -> ! {
    printing::flush();
    crash::end(cause)
}
