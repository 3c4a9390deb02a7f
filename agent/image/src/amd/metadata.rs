//! The MessagePack note in which a code object describes its kernels.

use serde::Deserialize;

use crate::error::Cause;
use crate::symbols::{
    AmdDispatch, Hidden, Kernel, MAX_ARGUMENT_BYTES, Parameter, Resources, Signature,
};

/// Compilers nest the metadata five levels deep.
const MAX_DEPTH: usize = 16;
/// The limit on a kernel's argument segment, which holds the explicit arguments and then the hidden
/// ones.
const MAX_SEGMENT_BYTES: u32 = MAX_ARGUMENT_BYTES + 1024;
const MAX_SEGMENT_ALIGNMENT: u32 = 4096;

impl Hidden {
    /// Parses the metadata's name for a hidden argument. Returns the argument and its size.
    fn named(kind: &str) -> Option<(Self, u32)> {
        let axis =
            |prefix| ["x", "y", "z"].iter().position(|a| kind.strip_prefix(prefix) == Some(a));
        match kind {
            "grid_dims" => Some((Self::GridDimensions, 2)),
            "dynamic_lds_size" => Some((Self::DynamicSharedBytes, 4)),
            "private_base" => Some((Self::PrivateBase, 4)),
            "shared_base" => Some((Self::SharedBase, 4)),
            "queue_ptr" => Some((Self::Queue, 8)),
            _ => (axis("block_count_").map(|axis| (Self::BlockCount(axis), 4)))
                .or(axis("group_size_").map(|axis| (Self::GroupSize(axis), 2))),
        }
    }
}

#[derive(Deserialize)]
struct Note<'a> {
    #[serde(rename = "amdhsa.kernels", borrow, default)]
    kernels: Vec<KernelEntry<'a>>,
}

/// One kernel's entry in the note.
#[derive(Deserialize)]
pub struct KernelEntry<'a> {
    #[serde(rename = ".name")]
    pub name: &'a str,
    #[serde(rename = ".symbol")]
    pub symbol: &'a str,
    #[serde(rename = ".args", borrow, default)]
    arguments: Vec<Argument<'a>>,
    #[serde(rename = ".kernarg_segment_size")]
    segment_bytes: u32,
    #[serde(rename = ".kernarg_segment_align")]
    segment_alignment: u32,
    #[serde(rename = ".group_segment_fixed_size")]
    shared_bytes: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_block_threads: u32,
    #[serde(rename = ".reqd_workgroup_size")]
    required_block: Option<[u32; 3]>,
    #[serde(rename = ".vgpr_count")]
    registers: Option<u32>,
    #[serde(rename = ".sgpr_count")]
    scalar_registers: Option<u32>,
    #[serde(rename = ".uses_dynamic_stack", default)]
    uses_dynamic_stack: bool,
}

#[derive(Deserialize)]
struct Argument<'a> {
    #[serde(rename = ".offset")]
    offset: u32,
    #[serde(rename = ".size")]
    size: u32,
    #[serde(rename = ".value_kind")]
    kind: &'a str,
}

pub fn read(note: &[u8]) -> Result<Vec<KernelEntry<'_>>, Cause> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(note);
    reader.set_max_depth(MAX_DEPTH);
    let note = Note::deserialize(&mut reader);
    Ok(note.map_err(|cause| format!("its metadata: {:.200}", cause.to_string()))?.kernels)
}

impl KernelEntry<'_> {
    pub fn check(&self) -> Result<Kernel, Cause> {
        let &Self { name, segment_bytes, segment_alignment, .. } = self;
        if segment_bytes > MAX_SEGMENT_BYTES
            || !segment_alignment.is_power_of_two()
            || segment_alignment > MAX_SEGMENT_ALIGNMENT
        {
            let segment = format!("{segment_bytes} bytes, aligned to {segment_alignment}");
            return Err(format!("kernel `{name}` asks for arguments of {segment}").into());
        }
        let (mut explicit, mut hidden, mut end) = (Vec::new(), Vec::new(), 0);
        for (index, &Argument { offset, size, kind }) in self.arguments.iter().enumerate() {
            let wrong = |problem| format!("argument {index} of kernel `{name}` {problem}").into();
            if offset < end {
                return Err(wrong("overlaps the one before"));
            }
            end = offset.saturating_add(size);
            if end > segment_bytes {
                return Err(wrong("lies outside its segment"));
            }
            match kind.strip_prefix("hidden_").map(Hidden::named) {
                None => explicit.push(Parameter { offset, size }),
                Some(Some((_, wanted))) if wanted != size => {
                    return Err(wrong("has the wrong size"));
                }
                Some(known) => {
                    hidden.extend(known.map(|(kind, _)| (kind, Parameter { offset, size })))
                }
            }
        }
        let &Self { max_block_threads, uses_dynamic_stack, registers, scalar_registers, .. } = self;
        let dispatch = AmdDispatch {
            segment_bytes,
            segment_alignment,
            hidden,
            max_block_threads,
            uses_dynamic_stack,
        };
        Ok(Kernel {
            signature: Some(Signature::new(name, explicit)?),
            required_block: self.required_block,
            resources: Resources {
                registers,
                scalar_registers,
                shared_bytes: Some(self.shared_bytes.into()),
            },
            dispatch: Some(Box::new(dispatch)),
        })
    }
}
