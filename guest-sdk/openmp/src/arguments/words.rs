//! Joins options to their values, and expands response files.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, ensure};

const MAX_RESPONSE_FILES: usize = 256;

pub fn joined(option: &str, value: impl AsRef<OsStr>) -> OsString {
    [option.as_ref(), value.as_ref()].into_iter().collect()
}

/// Replaces each `@FILE` by the arguments in that file.
pub fn expand(arguments: Vec<OsString>) -> Result<VecDeque<OsString>> {
    let (mut pending, mut expanded) = (VecDeque::from(arguments), VecDeque::new());
    let mut files = 0;
    while let Some(argument) = pending.pop_front() {
        let Some(path) = argument.as_bytes().strip_prefix(b"@").map(OsStr::from_bytes) else {
            expanded.push_back(argument);
            continue;
        };
        files += 1;
        ensure!(files <= MAX_RESPONSE_FILES, "there may be {MAX_RESPONSE_FILES} response files");
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"))?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let words =
            shlex::split(&text).with_context(|| format!("a quote in {path:?} has no end"))?;
        words.into_iter().rev().for_each(|word| pending.push_front(word.into()));
    }
    Ok(expanded)
}
