//! Parses and validates device images, and the containers that hold them.
//!
//! This crate does no I/O, and treats all input as hostile. [`select`] picks the image that suits a
//! device, and [`Image::parse`] checks it and lists its kernels and globals.

mod amd;
mod architecture;
mod container;
mod cpu;
mod cubin;
mod debug_info;
mod elf;
mod error;
mod features;
mod format;
mod names;
mod ptx;
mod reader;
mod source_names;
mod symbols;

pub use amd::Gfx;
pub use architecture::{Architecture, Sm};
pub use container::{
    MAX_MEMBERS, MAX_UNPACKED_BYTES, Member, container_name, find_containers, members, pack,
    pack_checked,
};
pub use cpu::{ACCESS_HOOKS, THREAD_POOL};
pub use cubin::loaded_cubin_bytes;
pub use debug_info::{DebugInfo, Frame, frames_in_image};
pub use error::Error;
use error::damaged;
pub use features::{Feature, Hook, POOL, POOL_TRACKER, PRINT_BUFFER};
pub use format::Format;
pub use names::{ReadableNames, Spelling, demangle};
pub use source_names::{REGION_PREFIX, file_in_symbol, function_name, kernel_name};
pub use symbols::{
    AmdDispatch, Global, Hidden, Kernel, MAX_ARGUMENT_BYTES, MAX_STATIC_BYTES, MAX_SYMBOLS,
    Parameter, Resources, Signature, Symbols,
};

/// The description of an image that has passed all checks.
#[derive(Debug)]
pub struct Image {
    /// The kind of code.
    pub format: Format,
    /// The architecture that it was built for.
    pub architecture: Architecture,
    /// Its kernels and globals.
    pub symbols: Symbols,
}

impl Image {
    /// Checks a member of a container, or a bare image, and lists its symbols.
    pub fn parse(member: &Member<'_>) -> Result<Self, Error> {
        let (format, architecture) = member.identify()?;
        let bytes = &*member.bytes;
        let symbols = match format {
            Format::Elf => cpu::symbols(bytes),
            Format::Ptx => ptx::symbols(bytes),
            Format::Cubin => cubin::symbols(bytes),
            Format::CodeObject => amd::symbols(bytes),
        };
        let symbols = symbols.map_err(damaged(format.name()))?;
        if symbols.static_bytes > MAX_STATIC_BYTES {
            let limit = MAX_STATIC_BYTES >> 20;
            return Err(Error::TooLarge(format!("an image's variables may take {limit} MiB")));
        }
        Ok(Self { format, architecture, symbols })
    }
}

/// Picks the best image for `device` from a container or a bare image.
pub fn select(bytes: &[u8], device: Architecture) -> Result<Member<'_>, Error> {
    select_preferring(bytes, device, false)
}

/// Picks a [checked](Member::is_checked) image if `device` can run one. Otherwise it is [`select`].
pub fn select_checked(bytes: &[u8], device: Architecture) -> Result<Member<'_>, Error> {
    select_preferring(bytes, device, true)
}

fn select_preferring(
    bytes: &[u8],
    device: Architecture,
    checked: bool,
) -> Result<Member<'_>, Error> {
    let members = container::members(bytes)?;
    let mut offered = Vec::new();
    let mut matches = Vec::new();
    for member in members {
        match member.identify() {
            Ok((format, built_for)) => {
                let name = format!("{built_for} ({format})");
                // A checked image has the same architecture as its usual one.
                if !(member.is_checked() && offered.contains(&name)) {
                    offered.push(name);
                }
                let rank = device.preference(format, built_for);
                matches.extend(rank.map(|rank| ((member.is_checked() == checked, rank), member)));
            }
            // A container may also hold images for devices that offhost does not know.
            Err(Error::Unrecognised(_)) if !member.label.is_empty() => {
                offered.push(member.label.into_owned());
            }
            Err(error) => return Err(error),
        }
    }
    let best = matches.into_iter().min_by_key(|(rank, _)| std::cmp::Reverse(*rank));
    best.map(|(_, member)| member).ok_or(Error::NoMatch { device, offered })
}

impl Member<'_> {
    /// Whether its container marks it as a CPU image that reports each memory access through
    /// [`ACCESS_HOOKS`].
    pub fn is_checked(&self) -> bool {
        self.label.ends_with(cpu::CHECKED_SUFFIX)
    }

    /// Reads the format and architecture from the image's header.
    pub fn identify(&self) -> Result<(Format, Architecture), Error> {
        let bytes = &*self.bytes;
        if bytes.starts_with(&object::elf::ELFMAG) {
            let header = elf::header(bytes).map_err(damaged("ELF"))?;
            return match elf::machine(header) {
                object::elf::EM_X86_64 => Ok((Format::Elf, cpu::architecture(&self.label))),
                object::elf::EM_CUDA => {
                    let sm = cubin::sm(bytes).map_err(damaged("cubin"))?;
                    Ok((Format::Cubin, Architecture::Nvidia(sm)))
                }
                object::elf::EM_AMDGPU => {
                    let gfx = amd::target(header).map_err(Error::Unrecognised)?;
                    Ok((Format::CodeObject, Architecture::Amd(gfx)))
                }
                other => Err(Error::Unrecognised(format!(
                    "an ELF file for machine {}, not for x86-64, NVIDIA or AMD",
                    other.0
                ))),
            };
        }
        if ptx::is_ptx(bytes) {
            let sm = ptx::sm(bytes).map_err(damaged("PTX"))?;
            return Ok((Format::Ptx, Architecture::Nvidia(sm)));
        }
        Err(Error::Unrecognised(match bytes {
            [] => "it is empty".to_owned(),
            [b'B', b'C', 0xC0, 0xDE, ..] => "it is LLVM bitcode, yet to be compiled".to_owned(),
            _ => {
                "expected an x86-64 shared object, PTX, a cubin, an AMD code object, or a fatbin, \
                offload bundle or OffloadBinary of those"
                    .to_owned()
            }
        }))
    }
}
