//! Copies into the device's IR the constants that its functions use.
//!
//! clang compiles a function for the device as soon as a region calls it, but not the tables that
//! it reads, such as `std::piecewise_construct` or a `static const` array. Those cannot change, so
//! the host's definition is right for the device too.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::text::{SYMBOL, pattern};

static MISSING: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^@({SYMBOL}) = external .*")));
static CONSTANT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!("^@({SYMBOL}) = ([a-z_ ]*)constant (.*?)(?:, comdat)?(, align [0-9]+)"))
});
static TYPE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^%({SYMBOL}) = type (.*)")));
/// Matches a global's or a type's name. It also matches strings, so that their contents are
/// skipped.
static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r#"c"[^"]*"|([@%])({SYMBOL})"#)));

struct Host<'a> {
    /// For each constant: its linkage, its type and value, and its alignment.
    constants: HashMap<&'a str, [&'a str; 3]>,
    types: HashMap<&'a str, &'a str>,
}

/// A constant that this misses stays undefined, which fails the device's link.
pub fn with_constants_of_host(device: &str, host: &str) -> String {
    if !MISSING.is_match(device) {
        return device.into();
    }
    let constants = CONSTANT.captures_iter(host).map(|found| found.extract().1);
    let host = Host {
        constants: (constants.map(|[name, linkage, value, align]| (name, [linkage, value, align])))
            .filter(|(name, [linkage, ..])| {
                !name.starts_with("_ZT") && !linkage.contains("external")
            })
            .collect(),
        types: TYPE
            .captures_iter(host)
            .map(|found| found.extract().1)
            .map(|[name, body]| (name, body))
            .collect(),
    };
    let mut copied = HashSet::new();
    let define = |missing: &Captures<'_>| {
        host.definitions(&missing[1], &mut copied).unwrap_or_else(|| missing[0].into())
    };
    MISSING.replace_all(device, define).into_owned()
}

impl<'a> Host<'a> {
    /// Returns the definitions of a constant and of everything that it points to and that is not
    /// yet in `copied`. Returns `None` if it points to anything mutable.
    fn definitions(&self, name: &str, copied: &mut HashSet<&'a str>) -> Option<String> {
        let [linkage, value, alignment] = self.constants.get(name)?;
        let is_local = linkage.contains("internal") || linkage.contains("private");
        let linkage = if is_local { "internal" } else { "linkonce_odr hidden" };
        let (mut pending, mut added) = (Vec::new(), HashSet::new());
        let value = self.spelled_out(value, &mut pending);
        let mut text = format!("@{name} = {linkage} constant {value}{alignment}");
        while let Some(target) = pending.pop() {
            if !copied.contains(target) && added.insert(target) {
                let [_, value, alignment] = self.constants.get(target)?;
                let value = self.spelled_out(value, &mut pending);
                text +=
                    &format!("\n{} = private constant {value}{alignment}", name_of_copy(target));
            }
        }
        copied.extend(added);
        Some(text)
    }

    /// Expands named types and renames globals, because one name may mean different things on the
    /// two sides. It adds the globals that it meets to `targets`.
    fn spelled_out(&self, text: &'a str, targets: &mut Vec<&'a str>) -> String {
        let (mut spelled, mut copied) = (String::new(), 0);
        for found in NAME.captures_iter(text) {
            let (Some(sign), Some(name)) = (found.get(1), found.get(2)) else { continue };
            spelled += &text[std::mem::replace(&mut copied, name.end())..sign.start()];
            match self.types.get(name.as_str()).filter(|_| sign.as_str() == "%") {
                Some(body) => spelled += &self.spelled_out(body, targets),
                None => {
                    targets.push(name.as_str());
                    spelled += &name_of_copy(name.as_str());
                }
            }
        }
        spelled + &text[copied..]
    }
}

fn name_of_copy(name: &str) -> String {
    format!("@\"offhost.copy.{}\"", name.trim_matches('"'))
}
