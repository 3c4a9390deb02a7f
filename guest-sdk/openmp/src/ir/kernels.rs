//! The names of kernels, by which the guest finds the device's code for a region.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::{Captures, Regex};
use sha2::{Digest, Sha256};

use super::pattern;

pub const PREFIX: &str = "__omp_offloading_";

/// clang follows the prefix with the device and the inode of the source file.
static FILE_SYSTEM: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("{PREFIX}[0-9a-f]+_")));
static NAME_STRING: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#"\[[0-9]+ x i8\] c"([^"]*{PREFIX}[^"]*)""#)));
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\(?:\\|..)"));
static REGION: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#"^@"?\.({PREFIX}[^ "]*_l([0-9]+)[_0-9]*)\.region_id"#)));
static KERNEL: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#"^define [^@]*@"?({PREFIX}[^ "(]*)"#)));
/// How a mangled name spells a type that has no name. The sides may number those differently.
static UNNAMED_TYPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"[0-9]\$_[0-9]+"));

/// What tells apart the objects that are made of one source file.
#[derive(Clone, Copy)]
pub struct UnitName(u64);

/// Whether an object has the kernel of a region.
pub fn has_kernels(object: &[u8]) -> bool {
    object.windows(PREFIX.len()).any(|window| window == PREFIX.as_bytes())
}

impl UnitName {
    pub fn of_file(object: &Path, source: &Path) -> Self {
        Self(digest(&[object, source].map(|path| path.as_os_str().as_encoded_bytes())) >> 16)
    }

    pub fn new(host_code: &str, object: &Path) -> Self {
        let object = object.as_os_str().as_encoded_bytes();
        Self(digest(&[host_code.as_bytes(), object]) >> 16)
    }
}

impl fmt::Display for UnitName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

pub fn digest(parts: &[&[u8]]) -> u64 {
    let digest = parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    digest[..8].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Kernels are weak symbols, so a file that is compiled twice would keep one version of each.
pub fn renamed(code: &str, unit: UnitName) -> String {
    let code = FILE_SYSTEM.replace_all(code, format!("{PREFIX}{unit}_"));
    // WebAssembly has a name of its own for `main`, which users would not know in a message.
    let code = code.replace("___main_argc_argv_l", "_main_l");
    // A string's length is part of its type, and an escape such as `\00` is one byte.
    let with_length = |string: &Captures<'_>| {
        let bytes = ESCAPE.replace_all(&string[1], " ").len();
        format!("[{bytes} x i8] c\"{}\"", &string[1])
    };
    NAME_STRING.replace_all(&code, with_length).into_owned()
}

/// Makes sure that each region will run its own kernel.
pub fn check_kernels(host: &str, device: &str) -> Result<()> {
    let kernels: HashSet<_> =
        KERNEL.captures_iter(device).map(|name| name.extract::<1>().1[0]).collect();
    let mut shapes = HashSet::new();
    for (_, [name, line]) in REGION.captures_iter(host).map(|region| region.extract()) {
        let is_distinct = shapes.insert(UNNAMED_TYPE.replace_all(name, "$$"));
        ensure!(
            is_distinct && kernels.contains(name),
            "clang names the target region at line {line} differently for the host and the device. \
             If its template is given a struct or an enum that has no name, give that one"
        );
    }
    Ok(())
}
