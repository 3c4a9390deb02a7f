//! The values of flags, as people type them.

use std::time::Duration;

use bytesize::ByteSize;
use offhost_sandbox::Folder;

pub fn size(text: &str) -> Result<u64, String> {
    let size: ByteSize =
        text.trim().parse().map_err(|_| "expected a size such as 512MiB or 2GiB")?;
    Ok(size.as_u64())
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a time such as 500ms, 5s or 2m".into())
}

pub fn variable(text: &str) -> Result<(String, String), String> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// `HOST::GUEST[:ro]`. Without `::GUEST` the guest sees the folder under the same name.
pub fn folder(text: &str) -> Result<Folder, String> {
    let (paths, read_only) = match text.rsplit_once(':') {
        Some((paths, mode @ ("ro" | "rw"))) if !paths.ends_with(':') => (paths, mode == "ro"),
        _ => (text, false),
    };
    let (host, guest) = paths.rsplit_once("::").unwrap_or((paths, paths));
    // A mistyped `:ro` must not grant writing.
    if host.is_empty() || guest.is_empty() || guest.contains(':') {
        return Err("expected HOST::GUEST or HOST::GUEST:ro".to_owned());
    }
    Ok(Folder { host: host.into(), guest: guest.to_owned(), read_only })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders() {
        let read =
            |text| folder(text).map(|f| (f.host.display().to_string(), f.guest, f.read_only));
        assert_eq!(read("a b/é::/data"), Ok(("a b/é".into(), "/data".into(), false)));
        assert_eq!(read("12:00::/data:ro"), Ok(("12:00".into(), "/data".into(), true)));
        assert_eq!(read("out:ro"), Ok(("out".into(), "out".into(), true)));
        assert_eq!(read("out::ro"), Ok(("out".into(), "ro".into(), false)));
        for wrong in ["", "::/data", "data::", "data:/data", "data::/data:RO", "data::/data::ro:"] {
            assert!(read(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn sizes_and_times() {
        assert_eq!(
            ["1GiB", "1.5 kib", "2MB", "7"].map(|text| size(text).unwrap()),
            [1 << 30, 1536, 2_000_000, 7]
        );
        assert_eq!(
            ["5s", "0.5", "1m 30s"].map(|text| duration(text).unwrap().as_millis()),
            [5000, 500, 90_000]
        );
        assert!(size("-1").is_err() && size("much").is_err());
        assert!(["0", "-1", "nan", "soon"].iter().all(|text| duration(text).is_err()));
    }
}
