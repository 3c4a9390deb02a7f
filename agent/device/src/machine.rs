//! Facts of the host.

/// The machine's main memory in bytes.
pub fn machine_memory() -> u64 {
    let system = rustix::system::sysinfo();
    system.totalram * u64::from(system.mem_unit)
}

/// The warning for a GPU that can follow any pointer of its process.
pub fn reaches_host_memory(feature: &str) -> String {
    format!("{feature} is on, so its kernels can reach all memory of their jailed process")
}
