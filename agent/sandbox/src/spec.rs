//! What a run is given. Nothing else reaches the guest.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use offhost_device::DeviceId;
use serde::{Deserialize, Serialize};

/// The description of a run, apart from its module.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSpec {
    /// The guest's command line, starting with its own name.
    pub arguments: Vec<String>,
    /// Its environment variables.
    pub environment: Vec<(String, String)>,
    /// The folders that it may use.
    pub folders: Vec<Folder>,
    /// The devices that it may open, in the order in which it sees them.
    pub devices: Vec<DeviceId>,
    /// What it may consume.
    pub limits: Limits,
    /// Whether to time kernels, which slows launches down.
    pub time_kernels: bool,
}

/// A host folder that the guest may use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Folder {
    /// Where it is.
    pub host: PathBuf,
    /// Where the guest sees it.
    pub guest: String,
    /// Whether the guest can only read it.
    pub read_only: bool,
}

impl FromStr for Folder {
    type Err = &'static str;

    /// `HOST::GUEST[:ro]`. Without `::GUEST` the guest sees the folder under the same name.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (paths, read_only) = match text.rsplit_once(':') {
            Some((paths, mode @ ("ro" | "rw"))) if !paths.ends_with(':') => (paths, mode == "ro"),
            _ => (text, false),
        };
        let (host, guest) = paths.rsplit_once("::").unwrap_or((paths, paths));
        // A mistyped `:ro` must not grant writing.
        if host.is_empty() || guest.is_empty() || guest.contains(':') {
            return Err("expected HOST::GUEST or HOST::GUEST:ro");
        }
        Ok(Self { host: host.into(), guest: guest.to_owned(), read_only })
    }
}

/// A run's limits. `None` stands for all that there is.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    /// The time from the guest's first instruction.
    pub timeout: Option<Duration>,
    /// The guest's own memory, together with the records that the agent keeps of the run.
    pub memory_bytes: Option<u64>,
    /// Its memory on each device.
    pub device_memory_bytes: Option<u64>,
    /// The cores that its CPU kernels run on.
    pub cores: Option<u32>,
    /// What it writes to files; for a service, between two requests. With this limit come those on
    /// the files that it creates and keeps open, and it can make no links.
    pub written_bytes: Option<u64>,
}

/// What the user calls each limit, so that a message can say what to raise.
#[derive(Clone, Copy, Debug)]
pub struct SettingNames {
    /// For [`Limits::timeout`].
    pub timeout: &'static str,
    /// For [`Limits::memory_bytes`].
    pub memory: &'static str,
    /// For [`Limits::device_memory_bytes`].
    pub device_memory: &'static str,
    /// For [`Limits::written_bytes`].
    pub written: &'static str,
    /// For [`RunSpec::folders`].
    pub folders: &'static str,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders() {
        let read = |text| {
            Folder::from_str(text).map(|f| (f.host.display().to_string(), f.guest, f.read_only))
        };
        assert_eq!(read("a b/é::/data"), Ok(("a b/é".into(), "/data".into(), false)));
        assert_eq!(read("12:00::/data:ro"), Ok(("12:00".into(), "/data".into(), true)));
        assert_eq!(read("out:ro"), Ok(("out".into(), "out".into(), true)));
        assert_eq!(read("out::ro"), Ok(("out".into(), "ro".into(), false)));
        for wrong in ["", "::/data", "data::", "data:/data", "data::/data:RO", "data::/data::ro:"] {
            assert!(read(wrong).is_err(), "{wrong}");
        }
    }
}
