//! `offhost inspect`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::Args;
use offhost_image::{Image, Member};
use offhost_sandbox::Contents;
use serde::Serialize;

use crate::console::{self, Plain};

#[derive(Args)]
pub struct Inspect {
    /// A guest, a container, an ELF shared object, PTX or a cubin
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listing<'a> {
    /// `None` where the file is not a guest.
    guest: Option<GuestFacts<'a>>,
    images: Vec<ImageFacts>,
}

#[derive(Serialize)]
struct GuestFacts<'a> {
    initial_memory_bytes: u64,
    /// Names by module.
    imports: BTreeMap<&'a str, Vec<&'a str>>,
}

#[derive(Default, Serialize)]
struct ImageFacts {
    format: Option<String>,
    architecture: String,
    bytes: u64,
    kernels: Vec<KernelFacts>,
    globals: Vec<GlobalFacts>,
    /// Why the rest is not known.
    error: Option<String>,
}

#[derive(Serialize)]
struct KernelFacts {
    name: Box<str>,
    /// `None` where the image does not list them.
    parameters: Option<Vec<ParameterFacts>>,
}

#[derive(Serialize)]
struct ParameterFacts {
    offset: u32,
    bytes: u32,
}

#[derive(Serialize)]
struct GlobalFacts {
    name: Box<str>,
    bytes: u64,
}

impl Inspect {
    pub fn execute(self) -> Result<()> {
        let bytes = crate::read_input(&self.file)?;
        let listing = read(&bytes).with_context(|| self.file.display().to_string())?;
        console::list(&listing, self.json)
    }
}

fn read(bytes: &[u8]) -> Result<Listing<'_>> {
    let (guest, containers) = match Contents::is_wasm(bytes) {
        false => (None, vec![bytes]),
        true => {
            let contents = Contents::read(bytes)?;
            let mut imports = BTreeMap::<_, Vec<_>>::new();
            for (module, name) in contents.imports {
                imports.entry(module).or_default().push(name);
            }
            (
                Some(GuestFacts { initial_memory_bytes: contents.memory_bytes, imports }),
                contents.containers,
            )
        }
    };
    let mut images = Vec::new();
    for container in containers {
        for member in offhost_image::members(container)? {
            images.push(match describe(&member) {
                Ok(facts) => facts,
                Err(error) if member.bytes.len() == bytes.len() => return Err(error.into()),
                // The other images of a container are still worth seeing.
                Err(error) => ImageFacts {
                    architecture: member.label.to_owned(),
                    bytes: member.bytes.len() as u64,
                    error: Some(error.to_string()),
                    ..ImageFacts::default()
                },
            });
        }
    }
    Ok(Listing { guest, images })
}

fn describe(member: &Member<'_>) -> Result<ImageFacts, offhost_image::Error> {
    let Image { format, architecture, symbols } = Image::parse(member)?;
    let kernels = BTreeMap::from_iter(symbols.kernels).into_iter().map(|(name, kernel)| {
        let parameters = kernel.signature.map(|signature| {
            let parameters = signature.parameters().iter();
            parameters.map(|p| ParameterFacts { offset: p.offset, bytes: p.size }).collect()
        });
        KernelFacts { name, parameters }
    });
    let globals = BTreeMap::from_iter(symbols.globals).into_iter();
    Ok(ImageFacts {
        format: Some(format.to_string()),
        architecture: architecture.to_string(),
        bytes: member.bytes.len() as u64,
        kernels: kernels.collect(),
        globals: globals.map(|(name, global)| GlobalFacts { name, bytes: global.size }).collect(),
        error: None,
    })
}

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(guest) = &self.guest {
            writeln!(f, "guest, starting with {} of memory", ByteSize(guest.initial_memory_bytes))?;
            for (module, names) in &guest.imports {
                writeln!(f, "  imports {}: {}", Plain(module), Plain(names.join(", ")))?;
            }
        }
        self.images.iter().try_for_each(|image| write!(f, "{image}"))
    }
}

impl fmt::Display for ImageFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format = self.format.as_deref().unwrap_or("image");
        writeln!(f, "{format} for {}, {}", Plain(&self.architecture), ByteSize(self.bytes))?;
        for KernelFacts { name, parameters } in &self.kernels {
            let parameters =
                parameters.as_ref().map_or("parameters not listed".to_owned(), |all| {
                    all.iter().map(|p| format!("{} B", p.bytes)).collect::<Vec<_>>().join(", ")
                });
            writeln!(f, "  kernel {}({parameters})", Plain(name))?;
        }
        for GlobalFacts { name, bytes } in &self.globals {
            writeln!(f, "  global {}, {}", Plain(name), ByteSize(*bytes))?;
        }
        self.error.iter().try_for_each(|error| writeln!(f, "  {}", Plain(error)))
    }
}
