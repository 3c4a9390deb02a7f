//! Loaded code objects, and the packet and arguments with which a kernel is launched.

use anyhow::{Context, anyhow};
use offhost_abi::DeviceAddress;
use offhost_core::Dispatch;
use offhost_image::{AmdDispatch, Hidden, Image, Member, Symbols};

use super::gpu::Gpu;
use super::ring::QueueInfo;
use super::runtime::Code;
use super::sys::*;
use crate::process::backend::{Failure, Outcome};

pub const MAX_SEGMENT_BYTES: u32 = 64 << 10;
/// The least alignment that HSA requires of arguments, and the most that the argument ring's pages
/// can give.
const SEGMENT_ALIGNMENTS: [u32; 2] = [16, 4096];
/// Extra stack for each thread of a kernel whose stack the compiler could not size, as with
/// recursion.
const DYNAMIC_STACK_BYTES: u32 = 16 << 10;
const DIMENSIONS: u16 = 3;

pub struct Program {
    code: Code,
    symbols: Symbols,
}

impl Program {
    pub fn load(gpu: &Gpu, image: &[u8]) -> Outcome<Self> {
        let Image { architecture, symbols, .. } = Image::parse(&Member::bare(image))?;
        match gpu.runtime.load_code(gpu.agent, image) {
            Err(Failure::Refused(cause)) if architecture.to_string().contains("generic") => {
                Err(anyhow!(
                    "{cause}; the image is for {architecture}, which needs ROCm 6.4 or later. For an \
                     older one, name this GPU's own processor with `Kernels::amd` or `--amd`"
                )
                .into())
            }
            code => Ok(Self { code: code?, symbols }),
        }
    }

    pub fn has_pointer(&self, name: &str) -> bool {
        self.symbols.globals.get(name).is_some_and(|global| global.size == 8)
    }

    pub fn global(&self, name: &str) -> Outcome<DeviceAddress> {
        self.code.symbol_info(name, EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS)
    }

    pub fn kernel(&self, name: &str) -> Outcome<Kernel> {
        let metadata = self.symbols.kernels.get(name).and_then(|kernel| kernel.dispatch.clone());
        let metadata = *metadata.with_context(|| format!("kernel `{name}` has no metadata"))?;
        let AmdDispatch { segment_bytes, segment_alignment, .. } = metadata;
        let [least, most] = SEGMENT_ALIGNMENTS;
        if segment_bytes > MAX_SEGMENT_BYTES || segment_alignment > most {
            return Err(anyhow!(
                "kernel `{name}` asks for {segment_bytes} bytes of arguments aligned to \
                 {segment_alignment}; the most are {MAX_SEGMENT_BYTES} and {most}"
            )
            .into());
        }
        let descriptor = format!("{name}.kd");
        let info = |attribute| self.code.symbol_info(&descriptor, attribute);
        let fixed_stack = info(EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE)? as u32;
        let more_stack = if metadata.uses_dynamic_stack { DYNAMIC_STACK_BYTES } else { 0 };
        Ok(Kernel {
            object: info(EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT)?,
            static_shared_bytes: info(EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE)? as u32,
            private_bytes: fixed_stack.saturating_add(more_stack),
            segment_alignment: segment_alignment.max(least).next_power_of_two(),
            metadata,
        })
    }
}

pub struct Kernel {
    object: u64,
    pub private_bytes: u32,
    pub static_shared_bytes: u32,
    pub segment_alignment: u32,
    pub metadata: AmdDispatch,
}

impl Kernel {
    /// Writes the guest's arguments and the hidden ones into `segment`, and zeroes the rest.
    pub fn fill_segment(&self, segment: &mut Vec<u8>, dispatch: &Dispatch<'_>, queue: QueueInfo) {
        segment.clear();
        segment.extend_from_slice(dispatch.arguments);
        segment.resize(self.metadata.segment_bytes as usize, 0);
        for (kind, place) in &self.metadata.hidden {
            let value: u64 = match *kind {
                Hidden::BlockCount(axis) => dispatch.grid[axis].into(),
                Hidden::GroupSize(axis) => dispatch.block[axis].into(),
                Hidden::GridDimensions => DIMENSIONS.into(),
                Hidden::DynamicSharedBytes => dispatch.shared_bytes.into(),
                Hidden::PrivateBase => queue.private_base.into(),
                Hidden::SharedBase => queue.shared_base.into(),
                Hidden::Queue => queue.address,
            };
            let (offset, size) = (place.offset as usize, place.size as usize);
            segment[offset..offset + size].copy_from_slice(&value.to_le_bytes()[..size]);
        }
    }

    /// The agent has checked the launch's shape against the kernel's limits, so nothing here
    /// overflows.
    pub fn packet(&self, dispatch: &Dispatch<'_>, segment: u64, done: Signal) -> DispatchPacket {
        let Dispatch { grid: [x, y, z], block: [i, j, k], shared_bytes, .. } = *dispatch;
        DispatchPacket {
            setup: DIMENSIONS,
            workgroup_size_x: i as u16,
            workgroup_size_y: j as u16,
            workgroup_size_z: k as u16,
            grid_size_x: x * i,
            grid_size_y: y * j,
            grid_size_z: z * k,
            private_segment_size: self.private_bytes,
            group_segment_size: self.static_shared_bytes + shared_bytes,
            kernel_object: self.object,
            kernarg_address: segment,
            completion_signal: done,
            ..Default::default()
        }
    }
}
