//! Device images: bytes in, facts out.
//!
//! This crate does no I/O and trusts no byte. [`select`] picks the image that suits a device, and
//! [`Image::parse`] checks it and lists its kernels and globals.

mod architecture;
mod container;
mod cpu;
mod cubin;
mod elf;
mod ptx;
mod reader;

use std::fmt;

pub use architecture::{Architecture, Sm};
pub use container::{Member, find_containers, members, pack};

/// The most bytes that a kernel's packed arguments may take. This is CUDA's own limit.
pub const MAX_ARGUMENT_BYTES: u32 = 32_764;

/// The most kernels and globals in one image.
pub const MAX_SYMBOLS: usize = 1 << 20;

/// Why bytes cannot be used as an image.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The bytes are in no format that offhost reads.
    #[error("not a device image: {0}")]
    Unrecognised(String),
    /// The bytes contradict their own format.
    #[error("damaged {format}: {cause}")]
    Damaged {
        /// What the bytes claim to be.
        format: &'static str,
        /// What is wrong with them.
        cause: String,
    },
    /// No image suits the device.
    #[error("no image runs on {device}; on offer: {}", offered.join(", "))]
    NoMatch {
        /// The device's architecture.
        device: Architecture,
        /// What the images were built for.
        offered: Vec<String>,
    },
}

/// What is wrong, before it is known in which format.
type Cause = Box<dyn std::error::Error>;

fn damaged(format: &'static str) -> impl FnOnce(Cause) -> Error {
    move |cause| Error::Damaged { format, cause: cause.to_string() }
}

/// The kind of code in an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Format {
    /// An x86-64 shared object.
    Elf,
    /// NVIDIA's portable assembly, which the driver compiles.
    Ptx,
    /// NVIDIA machine code.
    Cubin,
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Elf => "ELF",
            Self::Ptx => "PTX",
            Self::Cubin => "cubin",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Where one parameter lies in a kernel's packed arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its first byte.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
}

/// A kernel's parameters: in order, apart from each other, and within [`MAX_ARGUMENT_BYTES`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature(Box<[Parameter]>);

impl Signature {
    fn new(kernel: &str, parameters: Vec<Parameter>) -> Result<Self, Cause> {
        let mut end = 0;
        for (index, parameter) in parameters.iter().enumerate() {
            if parameter.size == 0 || parameter.offset < end {
                let problem = "is empty or overlaps the one before";
                return Err(format!("parameter {index} of kernel `{kernel}` {problem}").into());
            }
            end = parameter.offset.saturating_add(parameter.size);
        }
        if end > MAX_ARGUMENT_BYTES {
            let problem = format!("take more than {MAX_ARGUMENT_BYTES} bytes");
            return Err(format!("the parameters of kernel `{kernel}` {problem}").into());
        }
        Ok(Self(parameters.into()))
    }

    /// The parameters, in order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.0
    }

    /// The bytes that the packed arguments take.
    pub fn packed_size(&self) -> u32 {
        self.0.last().map_or(0, |last| last.offset + last.size)
    }
}

/// A function that can be launched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// `None` for a CPU function that was not written with the kernel header.
    pub signature: Option<Signature>,
}

/// A variable in device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Global {
    /// Its size in bytes.
    pub size: u64,
}

/// What an image exports.
#[derive(Debug, Default)]
pub struct Symbols {
    /// Kernels by name.
    pub kernels: foldhash::HashMap<Box<str>, Kernel>,
    /// Globals by name.
    pub globals: foldhash::HashMap<Box<str>, Global>,
}

/// The facts of one checked image.
#[derive(Debug)]
pub struct Image {
    /// The kind of code.
    pub format: Format,
    /// What it was built for.
    pub architecture: Architecture,
    /// What it exports.
    pub symbols: Symbols,
}

impl Image {
    /// Checks a member of a container, or a bare image, and lists its symbols.
    pub fn parse(member: &Member<'_>) -> Result<Self, Error> {
        let (format, architecture) = member.identify()?;
        let symbols = match format {
            Format::Elf => cpu::symbols(member.bytes),
            Format::Ptx => ptx::symbols(member.bytes),
            Format::Cubin => cubin::symbols(member.bytes),
        };
        Ok(Self { format, architecture, symbols: symbols.map_err(damaged(format.name()))? })
    }
}

/// Picks the best image for `device` from a container or a bare image.
pub fn select(bytes: &[u8], device: Architecture) -> Result<Member<'_>, Error> {
    let members = members(bytes)?;
    let mut offered = Vec::new();
    let mut matches = Vec::new();
    for member in members {
        match member.identify() {
            Ok((format, built_for)) => {
                offered.push(format!("{built_for} ({format})"));
                matches.extend(device.preference(format, built_for).map(|rank| (rank, member)));
            }
            // A container may also serve devices that this build does not know.
            Err(Error::Unrecognised(_)) if !member.label.is_empty() => {
                offered.push(member.label.to_owned());
            }
            Err(error) => return Err(error),
        }
    }
    let best = matches.into_iter().min_by_key(|(rank, _)| std::cmp::Reverse(*rank));
    best.map(|(_, member)| member).ok_or(Error::NoMatch { device, offered })
}

impl Member<'_> {
    /// Reads the format and architecture from the image's header.
    pub fn identify(&self) -> Result<(Format, Architecture), Error> {
        if self.bytes.starts_with(&object::elf::ELFMAG) {
            let header = elf::header(self.bytes).map_err(damaged("ELF"))?;
            return match elf::machine(header) {
                object::elf::EM_X86_64 => Ok((Format::Elf, cpu::architecture(self.label))),
                object::elf::EM_CUDA => {
                    let sm = cubin::sm(self.bytes).map_err(damaged("cubin"))?;
                    Ok((Format::Cubin, Architecture::Nvidia(sm)))
                }
                other => Err(Error::Unrecognised(format!(
                    "an ELF file for machine {}, not for x86-64 or CUDA",
                    other.0
                ))),
            };
        }
        if ptx::is_ptx(self.bytes) {
            let sm = ptx::sm(self.bytes).map_err(damaged("PTX"))?;
            return Ok((Format::Ptx, Architecture::Nvidia(sm)));
        }
        Err(Error::Unrecognised(match self.bytes.len() {
            0 => "it is empty".to_owned(),
            _ => "expected an ELF shared object, PTX, a cubin or an OffloadBinary".to_owned(),
        }))
    }
}

impl Symbols {
    fn add_kernel(&mut self, name: &str, signature: Option<Signature>) -> Result<(), Cause> {
        self.check_room()?;
        match self.kernels.insert(name.into(), Kernel { signature }) {
            Some(_) => Err(format!("kernel `{name}` is defined twice").into()),
            None => Ok(()),
        }
    }

    fn add_global(&mut self, name: &str, size: u64) -> Result<(), Cause> {
        self.check_room()?;
        self.globals.entry(name.into()).or_insert(Global { size });
        Ok(())
    }

    fn check_room(&self) -> Result<(), Cause> {
        if self.kernels.len() + self.globals.len() == MAX_SYMBOLS {
            return Err(format!("it has more than {MAX_SYMBOLS} symbols").into());
        }
        Ok(())
    }
}
