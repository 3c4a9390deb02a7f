//! Finds a GPU's render node in the kernel driver's topology, because the runtime does not report
//! it.

use std::path::PathBuf;

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

/// `place` packs the PCI bus, device and function. Each partition of a GPU has its own.
pub fn render_node(domain: u32, place: u32) -> Option<PathBuf> {
    std::fs::read_dir(NODES).ok()?.flatten().find_map(|node| {
        // A line is a name and a number.
        let properties = std::fs::read_to_string(node.path().join("properties")).ok()?;
        let property = |name: &str| -> Option<u32> {
            let mut lines = properties.lines().filter_map(|line| line.split_once(' '));
            lines.find(|&(key, _)| key == name)?.1.parse().ok()
        };
        let is_gpu = property("simd_count")? > 0;
        let is_there = property("domain")? == domain && property("location_id")? == place;
        let minor = property("drm_render_minor").filter(|_| is_gpu && is_there)?;
        Some(format!("/dev/dri/renderD{minor}").into())
    })
}
