//! Checks and edits of a GPU's IR.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;

use super::kernels;
use super::text::{SYMBOL, expect_form, pattern, unexpected};

/// Skips types with a numeric suffix, which depends on the order in which clang met the types.
static CLASS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^%"?(?:class|struct)\.([^ ".]+)"? = type (.*)"#));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"weak|weak_odr|dso_local|protected|[a-z_]*unnamed_addr|addrspace\([14]\)";
    pattern(&format!("^@({SYMBOL}) = (?:(?:{words}) )*(?:global|constant) "))
});
static KERNEL: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#"^define [^@]*_kernel [^@]*@({SYMBOL})\("#)));
static MODF: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^declare \{ (float|double), [a-z]+ \} @llvm\.modf\.(f32|f64)\(.*"));
static GUARD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^region\.check\.tid[0-9]*:.*"));
static WRITABLE_CONSTANT: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"^@({SYMBOL}) = internal addrspace\(4\) global ")));
static KEPT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^@llvm\.(compiler\.)?used = .*\n"));

/// Refuses a class whose layout differs between the host and a GPU.
///
/// WebAssembly's C++ ABI leaves the tail padding of some base classes unused, where a GPU's ABI
/// puts members there. clang names a base without its tail padding `NAME.base`.
pub fn check_layouts(host: &str, gpu: &str) -> Result<()> {
    let shortened_bases = |code| -> HashMap<&str, usize> {
        let classes = CLASS.captures_iter(code).map(|class| class.extract().1);
        classes.map(|[name, members]| (name, members.matches(".base").count())).collect()
    };
    let (host, gpu) = (shortened_bases(host), shortened_bases(gpu));
    let differing =
        gpu.iter().filter(|&(name, count)| host.get(name).is_some_and(|own| own != count));
    match differing.map(|(name, _)| name).min() {
        Some(name) => bail!(
            "`{name}` has another layout on a GPU, which puts its members in the padding at the end \
             of a base class. Give that base a destructor of its own, or members that fill the padding"
        ),
        None => Ok(()),
    }
}

/// Defines the intrinsic that clang emits for `modf`, because no GPU back end implements it.
pub fn with_modf_defined(code: &str) -> Result<String> {
    const DEFINITION: &str = "define internal { $1, $1 } @offhost.modf.$2($1 %x) {
  %whole = call $1 @llvm.trunc.$2($1 %x)
  %is_whole = fcmp oeq $1 %x, %whole
  %rest = fsub $1 %x, %whole
  %size = select i1 %is_whole, $1 0.0, $1 %rest
  %fraction = call $1 @llvm.copysign.$2($1 %size, $1 %x)
  %first = insertvalue { $1, $1 } poison, $1 %fraction, 0
  %both = insertvalue { $1, $1 } %first, $1 %whole, 1
  ret { $1, $1 } %both
}";
    expect_form(code, "`modf`", &pattern(r"^declare [^@\n]*@llvm\.modf\.f(32|64)"), &MODF)?;
    Ok(MODF.replace_all(code, DEFINITION).replace("@llvm.modf.", "@offhost.modf."))
}

/// Moves private variables with `omp_const_mem_alloc` to global memory. clang puts them in constant
/// memory and then stores their initial values, which would be lost.
pub fn with_privates_writable(code: &str) -> Result<String> {
    let loose = pattern(&format!(r"^@{SYMBOL} = internal [a-z_ ]*addrspace\(4\) global "));
    expect_form(code, "a variable in constant memory", &loose, &WRITABLE_CONSTANT)?;
    let names = WRITABLE_CONSTANT.captures_iter(code).map(|found| regex::escape(&found[1]));
    let names = Vec::from_iter(names).join("|");
    if names.is_empty() {
        return Ok(code.into());
    }
    let uses = pattern(&format!(r"addrspace\(4\)( @(?:{names})[ ,)])"));
    let code = uses.replace_all(code, "addrspace(1)$1");
    Ok(WRITABLE_CONSTANT.replace_all(&code, "@$1 = internal addrspace(1) global ").into_owned())
}

/// Lists the program's kernels and variables, which the guest looks up by name.
///
/// One that this misses is dropped, and the guest then fails with a message when it needs it.
pub fn exported(code: &str) -> Vec<&str> {
    let names = |pattern: &Regex| -> Vec<_> {
        pattern
            .captures_iter(code)
            .map(|found| found.extract::<1>().1[0].trim_matches('"'))
            .collect()
    };
    let is_needed =
        |name: &&str| !name.starts_with(kernels::PREFIX) || name.ends_with("_kernel_environment");
    let is_vtable = |name: &&str| name.starts_with("_ZT");
    let variables = names(&VARIABLE).into_iter().filter(is_needed).filter(|name| !is_vtable(name));
    variables.chain(names(&KERNEL)).collect()
}

/// Adds a barrier before each store that LLVM's SPMD conversion has guarded.
///
/// All threads of a team run the serial code, one thread makes the stores, and a barrier follows.
/// Another thread may still be reading the old value, so a barrier must come before the stores too.
pub fn with_barriers_before_guarded_stores(code: &str) -> Result<String> {
    let guarded = code.lines().find(|line| line.starts_with("region.guarded"));
    if let Some(line) = guarded.filter(|_| !GUARD.is_match(code)) {
        return unexpected("a guarded store", line);
    }
    let barrier = "$0\n  call void @__kmpc_barrier_simple_spmd(ptr null, i32 0)";
    Ok(GUARD.replace_all(code, barrier).into_owned())
}

/// Removes the `llvm.used` lists. LLVM's device runtime keeps its memory pool alive through them,
/// and offhost would then reserve memory for a pool that nothing uses.
///
/// A miss costs only that memory.
pub fn without_kept_globals(code: &str) -> String {
    KEPT.replace_all(code, "").into_owned()
}
