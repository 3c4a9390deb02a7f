//! A variable's name, and the source line that mapped it.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A name or a file in a [`Place`] is cut to this many characters.
const MAX_NAME_CHARACTERS: usize = 256;

/// A [`Place`] as the guest gave it: borrowed, of any length, and not necessarily UTF-8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site<'a> {
    /// The variable; empty if unknown.
    pub name: &'a [u8],
    /// The source file; empty if unknown.
    pub file: &'a [u8],
    /// The line in that file.
    pub line: u32,
}

impl fmt::Display for Site<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name {
            [] => write!(f, "an unnamed range")?,
            name => write!(f, "`{}`", String::from_utf8_lossy(name))?,
        }
        match self.file {
            [] => Ok(()),
            file => write!(f, " ({}:{})", String::from_utf8_lossy(file), self.line),
        }
    }
}

/// A variable, and where it was mapped. What the guest did not say is empty or 0.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Place {
    /// The variable.
    pub name: String,
    /// The source file.
    pub file: String,
    /// The line in that file.
    pub line: u32,
}

impl Place {
    /// Whether its texts are no longer than those of a place that was made from a [`Site`].
    pub(crate) fn is_cut(&self) -> bool {
        [&self.name, &self.file].iter().all(|text| text.chars().nth(MAX_NAME_CHARACTERS).is_none())
    }

    /// Borrows it.
    pub fn site(&self) -> Site<'_> {
        Site { name: self.name.as_bytes(), file: self.file.as_bytes(), line: self.line }
    }
}

impl From<Site<'_>> for Place {
    fn from(site: Site<'_>) -> Self {
        let text = |bytes| format!("{:.MAX_NAME_CHARACTERS$}", String::from_utf8_lossy(bytes));
        Self { name: text(site.name), file: text(site.file), line: site.line }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.site().fmt(f)
    }
}
