//! `offhost inspect`.

mod image;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::Args;
use image::ImageFacts;
use offhost_api::Description;
use offhost_sandbox::Contents;
use serde::Serialize;

use crate::console::{self, Plain};
use crate::flags::Jail;

#[derive(Args)]
pub struct Inspect {
    /// A guest, an image or a container of images
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    jail: Jail,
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

impl Inspect {
    pub fn execute(self) -> Result<()> {
        let bytes = crate::input::read(&self.file)?;
        let devices = crate::devices::Listing::find(&self.jail).devices;
        let listing = read(&bytes, &devices).with_context(|| self.file.display().to_string())?;
        console::list(&listing, self.json)
    }
}

fn read<'a>(bytes: &'a [u8], devices: &[Description]) -> Result<Listing<'a>> {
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
        let name = offhost_image::container_name(container);
        for member in offhost_image::members(container)? {
            let mut facts = match ImageFacts::new(&member, devices) {
                Ok(facts) => facts,
                Err(error) if name.is_none() => return Err(error.into()),
                // The other images of a container are still worth seeing.
                Err(error) => ImageFacts::unreadable(&member, &error),
            };
            facts.container = name;
            images.push(facts);
        }
    }
    Ok(Listing { guest, images })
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
