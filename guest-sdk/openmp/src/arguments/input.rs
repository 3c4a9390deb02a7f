//! The files on a command line, and their languages.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The language that the driver was invoked for. As with clang, it selects the libraries.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Language {
    /// `offhost cc`.
    C,
    /// `offhost c++`.
    Cxx,
    /// `offhost nvcc`.
    Cuda,
}

pub const C_ENDINGS: [&str; 2] = ["c", "i"];
pub const CXX_ENDINGS: [&str; 7] = ["cc", "cp", "cpp", "cxx", "c++", "C", "ii"];
pub const CUDA_ENDING: &str = "cu";

#[derive(Debug, PartialEq)]
pub struct Source {
    pub path: PathBuf,
    /// The language that `-x` selected.
    pub language: Option<OsString>,
}

impl Source {
    pub fn is_cxx(&self, driver: Language) -> bool {
        let ending = self.path.extension().and_then(OsStr::to_str).unwrap_or_default();
        match &self.language {
            Some(language) => language.as_bytes().starts_with(b"c++"),
            None => driver == Language::Cxx || CXX_ENDINGS.contains(&ending),
        }
    }

    pub fn is_cuda(&self) -> bool {
        match &self.language {
            Some(language) => language == "cuda",
            None => self.path.extension().is_some_and(|ending| ending == CUDA_ENDING),
        }
    }

    /// Returns the source's file name with another extension.
    pub fn renamed(&self, ending: &str) -> PathBuf {
        Path::new(self.path.file_name().unwrap_or_default()).with_extension(ending)
    }
}

#[derive(Debug, PartialEq)]
pub enum Input {
    Source(Source),
    ForLinker(OsString),
}
