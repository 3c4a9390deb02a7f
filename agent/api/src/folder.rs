//! Folders of the host that a guest is granted.

use std::path::PathBuf;
use std::str::FromStr;

/// A host folder that the guest may use.
#[derive(Clone, Debug, PartialEq, Eq)]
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
