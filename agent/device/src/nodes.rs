//! The files in /dev through which a driver reaches its GPUs.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::Family;

const NVIDIA_CONTROL: &str = "/dev/nvidiactl";
const NVIDIA_UNIFIED_MEMORY: &str = "/dev/nvidia-uvm";
/// Under WSL, this one node stands for all of NVIDIA's.
const WSL: &str = "/dev/dxg";
const AMD_CONTROL: &str = "/dev/kfd";

/// The nodes that belong to the driver, and not to any one GPU.
pub fn shared(family: Family) -> &'static [&'static str] {
    match family {
        Family::Cpu | Family::Sim => &[],
        Family::Cuda => &[NVIDIA_CONTROL, NVIDIA_UNIFIED_MEMORY, "/dev/nvidia-uvm-tools", WSL],
        Family::Hsa => &[AMD_CONTROL],
    }
}

/// The node of each GPU. For AMD these are the render nodes, which other vendors' GPUs have too.
pub fn of_all_gpus(family: Family) -> Vec<PathBuf> {
    let (folder, prefix) = match family {
        Family::Cpu | Family::Sim => return Vec::new(),
        Family::Cuda => ("/dev", "nvidia"),
        Family::Hsa => ("/dev/dri", "renderD"),
    };
    let minor = |path: &Path| path.file_name()?.to_str()?.strip_prefix(prefix)?.parse::<u32>().ok();
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut nodes: Vec<_> =
        entries.map(|entry| entry.path()).filter(|path| minor(path).is_some()).collect();
    nodes.sort();
    nodes
}

/// Names a node that the driver needs and this user cannot open, and says what to do about it.
/// Drivers only report that they are out of resources, or an unknown error. Call it outside the jail.
pub fn find_obstacle(family: Family) -> Option<String> {
    let gpus = of_all_gpus(family);
    // One GPU is enough, since an operator may keep the others from this user.
    let gpu = |otherwise: &str, remedy| {
        let usable = gpus.iter().find(|node| obstacle(node, remedy).is_none());
        obstacle(usable.or(gpus.first()).map_or(Path::new(otherwise), |node| node), remedy)
    };
    match family {
        Family::Cpu | Family::Sim => None,
        Family::Cuda if Path::new(WSL).exists() => None,
        Family::Cuda => {
            let query = "`sudo nvidia-smi -L` makes it";
            obstacle(NVIDIA_CONTROL.as_ref(), query).or_else(|| gpu("/dev/nvidia0", query)).or_else(
                || {
                    obstacle(
                        NVIDIA_UNIFIED_MEMORY.as_ref(),
                        "`sudo nvidia-modprobe -u -c 0` makes it",
                    )
                },
            )
        }
        Family::Hsa => {
            let load = "`sudo modprobe amdgpu` makes it";
            obstacle(AMD_CONTROL.as_ref(), load).or_else(|| gpu("/dev/dri/renderD128", load))
        }
    }
}

fn obstacle(node: &Path, remedy: &str) -> Option<String> {
    // Opening the node would wake the GPU, which can take seconds.
    let error = rustix::fs::access(node, Access::READ_OK | Access::WRITE_OK).err()?;
    let node = node.display();
    Some(match error.kind() {
        ErrorKind::NotFound => {
            format!("{node} does not exist; {remedy}, and a container must be given it")
        }
        ErrorKind::PermissionDenied => {
            format!("this user may not open {node}; its group, usually `render` or `video`, may")
        }
        _ => format!("cannot open {node}: {error}"),
    })
}
