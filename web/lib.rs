//! The dashboard in `src`, embedded so that the binary can serve it.

use include_dir::{Dir, include_dir};

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src");

/// The name, the media type and the contents of each file that a browser loads.
pub fn files() -> impl Iterator<Item = (&'static str, &'static str, &'static [u8])> {
    FILES.files().filter_map(|file| {
        let kind = match file.path().extension()?.to_str()? {
            "html" => "text/html; charset=utf-8",
            "css" => "text/css",
            "svg" => "image/svg+xml",
            "js" => "text/javascript",
            _ => return None,
        };
        Some((file.path().to_str()?, kind, file.contents()))
    })
}
