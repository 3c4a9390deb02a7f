//! `offhost devices`.

use std::fmt;

use bytesize::ByteSize;
use clap::Args;
use offhost_api::{Description, Family};
use serde::Serialize;

use crate::console::{self, Plain};
use crate::flags::Jail;

#[derive(Args)]
pub struct ListDevices {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    jail: Jail,
}

#[derive(Default, Serialize)]
pub struct Listing {
    pub devices: Vec<Description>,
    unavailable: Vec<Unavailable>,
}

#[derive(Serialize)]
struct Unavailable {
    back_end: Family,
    reason: String,
}

impl ListDevices {
    pub fn execute(self) -> anyhow::Result<()> {
        console::list(&Listing::find(&self.jail), self.json)
    }
}

impl Listing {
    pub fn find(jail: &Jail) -> Self {
        let mut listing = Self::default();
        for back_end in Family::ALL {
            match offhost_sandbox::list_devices(back_end, jail.policy()) {
                Ok(devices) => listing.devices.extend(devices),
                Err(error) => {
                    listing
                        .unavailable
                        .push(Unavailable { back_end, reason: format!("{error:#}") });
                }
            }
        }
        listing
    }

    pub fn why_none(&self, family: Family) -> Option<&str> {
        self.unavailable.iter().find(|it| it.back_end == family).map(|it| it.reason.as_str())
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            self.devices.iter().map(|device| device.architecture.len()).fold(12, usize::max);
        writeln!(f, "{:8} {:width$} {:>5} {:>10}  NAME", "ID", "ARCHITECTURE", "UNITS", "MEMORY")?;
        for device in &self.devices {
            let Description { architecture, compute_units, name, .. } = device;
            let (id, memory) = (device.id.to_string(), ByteSize(device.memory_bytes).to_string());
            writeln!(
                f,
                "{id:8} {architecture:width$} {compute_units:5} {memory:>10}  {}",
                Plain(name)
            )?;
            for warning in &device.warnings {
                writeln!(f, "{:8} warning: {}", "", Plain(warning))?;
            }
        }
        for Unavailable { back_end, reason } in &self.unavailable {
            writeln!(f, "{back_end:8} none: {}", Plain(reason))?;
        }
        Ok(())
    }
}
