//! Retargets IR from wasm64 to x86-64, for the CPU device.
//!
//! The two targets have the same sizes and alignments. Calls keep WebAssembly's conventions, such
//! as passing a struct in memory. Device code may therefore call only those functions of the
//! machine's libraries for which that makes no difference. `runtime/device/shared-symbols.txt`
//! lists them.

use std::sync::LazyLock;

use anyhow::Result;
use regex::{Captures, Regex};

use super::kernels;
use super::text::{SYMBOL, expect_form, pattern, unexpected};
use crate::toolchain::DEVICE_TRIPLE;

/// Stack probes keep a large frame from stepping over the guard page of a small stack.
const ATTRIBUTES: &str = r#"uwtable "probe-stack"="inline-asm""#;

const GPU_FLAG: &str = "!\"openmp-device\"";

static TARGET: LazyLock<Regex> = LazyLock::new(|| pattern(r"^target (datalayout|triple) = .*\n?"));
static PROCESSOR: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""target-cpu"="[^"]*"( "target-features"="[^"]*")?"#));
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    let linkage = "(?:(?:linkonce_odr|weak_odr|weak) )?";
    pattern(&format!(r"^(define {linkage}|@_ZT{SYMBOL} = {linkage})([a-z_]*)(.*)"))
});

static FOREIGN_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^@([A-Za-z0-9_]+) = external (?:unnamed_addr )?(?:global|constant) ")
});

/// Renames the module flag that marks device code. With it LLVM optimises as for a GPU, and may
/// drop a store that another thread waits for.
pub fn without_gpu_flag(code: &str) -> Result<String> {
    if !code.contains(GPU_FLAG) {
        let flags = code.lines().find(|line| line.starts_with("!llvm.module.flags"));
        return unexpected("the flags of a device's module", flags.unwrap_or_default());
    }
    Ok(code.replace(GPU_FLAG, "!\"offhost-device\""))
}

pub fn retarget(code: &str) -> Result<String> {
    expect_form(code, "the target", &pattern("^target "), &TARGET)?;
    expect_form(code, "a processor", &pattern(r#"^attributes .*"target-"#), &PROCESSOR)?;
    let code = TARGET.replace_all(code, "");
    let code = PROCESSOR.replace_all(&code, ATTRIBUTES);
    let code = DEFINITION.replace_all(&code, hidden);
    // Mark these as objects, so that the link does not stub a missing one as a function.
    let variables: String = (FOREIGN_VARIABLE.captures_iter(&code))
        .map(|variable| format!("module asm \".type {}, @object\"\n", &variable[1]))
        .collect();
    Ok(format!("target triple = \"{DEVICE_TRIPLE}\"\n{code}{variables}"))
}

/// Hides a function or vtable, so that the link can drop it if it is unused. The guest looks up
/// only kernels and variables.
///
/// After a linkage that this does not know, the result is invalid IR, which the back end refuses.
fn hidden(definition: &Captures<'_>) -> String {
    let (whole, [start, next_word, rest]) = definition.extract();
    let settled =
        ["internal", "private", "hidden", "protected", "external", "available_externally"];
    match next_word {
        _ if settled.contains(&next_word) || rest.contains(kernels::PREFIX) => whole.into(),
        "dso_local" => format!("{start}hidden{rest}"),
        _ => format!("{start}hidden {next_word}{rest}"),
    }
}
