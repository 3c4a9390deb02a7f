//! Strings with validation rules, which make them safe to put in a path or a URL.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use utoipa::ToSchema;

use crate::Folder;

macro_rules! texts {
    ($($(#[doc = $doc:literal])* $name:ident, like $pattern:literal, checked by $check:ident;)*) => {$(
        $(#[doc = $doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(try_from = "String")]
        #[schema(pattern = $pattern)]
        pub struct $name(String);

        impl $name {
            /// The text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                $check(&text).map_err(|rule| format!("{:?} {rule}", format!("{text:.300}")))?;
                Ok(Self(text))
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

// The patterns guide clients, through the OpenAPI document. The checks decide.
texts! {
    /// The name of a token or a deployment. A deployment that a token made is `OWNER:NAME`.
    Name, like r"^[A-Za-z0-9][\w.-]{0,63}(:[A-Za-z0-9][\w.-]{0,63})?$", checked by check_name;
    /// The SHA-256 of a file, in lower-case hexadecimal.
    Digest, like "^[0-9a-f]{64}$", checked by check_digest;
    /// A relative path that stays within its folder.
    FilePath, like "^[^/]+(/[^/]+)*$", checked by check_path;
    /// A folder of the agent's machine, as `HOST::GUEST` or `HOST::GUEST:ro`.
    FolderGrant, like "^/", checked by check_grant;
}

type Check = Result<(), &'static str>;

fn check_name(text: &str) -> Check {
    let is_word = |word: &str| {
        word.len() <= 64
            && word.starts_with(|first: char| first.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    text.splitn(2, ':').all(is_word).then_some(()).ok_or(
        "is not a valid name: use up to 64 of a-z, A-Z, 0-9, `-`, `_` and `.`, and start with a letter or digit",
    )
}

fn check_digest(text: &str) -> Check {
    let is_hexadecimal = text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    (text.len() == 64 && is_hexadecimal)
        .then_some(())
        .ok_or("is not a SHA-256 in lower-case hexadecimal")
}

fn check_path(text: &str) -> Check {
    let is_step = |step: &str| !matches!(step, "" | "." | "..") && step.len() <= 255;
    if !text.split('/').all(is_step) || text.contains('\0') {
        return Err("is not a relative path without `.`, `..` and zero bytes");
    }
    let is_short = text.len() <= 1024 && text.split('/').count() <= 32;
    is_short.then_some(()).ok_or("is over the limit of 1024 bytes and 32 levels")
}

fn check_grant(text: &str) -> Check {
    let folder: Folder = text.parse().map_err(|_| "is not HOST::GUEST or HOST::GUEST:ro")?;
    folder
        .host
        .is_absolute()
        .then_some(())
        .ok_or("does not start with an absolute path on the agent's machine")
}

impl Name {
    const ADMIN: &str = "admin";

    /// The owner of what the admin token makes.
    pub fn admin() -> Self {
        Self(Self::ADMIN.to_owned())
    }

    /// The owner of the deployment with this full name.
    pub fn owner(&self) -> Self {
        Self(self.0.split_once(':').map_or(Self::ADMIN, |(owner, _)| owner).to_owned())
    }

    /// Whether it has the form `OWNER:NAME`.
    pub fn has_owner(&self) -> bool {
        self.0.contains(':')
    }

    /// The full name that `owner` means by this one.
    pub fn under(self, owner: &Self) -> Self {
        if self.has_owner() { self } else { Self(format!("{owner}:{self}")) }
    }
}

impl Digest {
    /// The digest of all that a reader gives.
    pub fn of_reader(mut reader: impl std::io::Read) -> std::io::Result<Self> {
        let mut hasher = Sha256::new();
        std::io::copy(&mut reader, &mut hasher).map(|_| Self::from_hasher(hasher))
    }

    /// The digest of what a hasher was given.
    pub fn from_hasher(hasher: Sha256) -> Self {
        Self(hex::encode(hasher.finalize()))
    }

    /// The digest of some bytes.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::from_hasher(Sha256::new_with_prefix(bytes))
    }

    /// The digest of a value's JSON.
    pub fn of_value(value: &impl Serialize) -> Self {
        Self::of(serde_json::to_vec(value).expect("the model has only text keys"))
    }
}

impl FolderGrant {
    /// Its parts.
    pub fn folder(&self) -> Folder {
        self.0.parse().expect("it was checked")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_paths_stay_in_their_folders() {
        for name in ["a", "My-model_2.1", "team:cg"] {
            assert!(name.parse::<Name>().is_ok(), "{name}");
        }
        for name in ["", ".", "..", "a/b", "a b", "-a", "a:", "a:b:c", "é", "a\n", &"a".repeat(65)]
        {
            assert!(name.parse::<Name>().is_err(), "{name}");
        }
        assert!("données/a b.mtx".parse::<FilePath>().is_ok());
        for path in ["", "/a", "a/", "a//b", "../a", "a/../b", "./a", "a\0", &["a"; 33].join("/")] {
            assert!(path.parse::<FilePath>().is_err(), "{path}");
        }
    }
}
