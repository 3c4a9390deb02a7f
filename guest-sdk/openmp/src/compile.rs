//! Compiles one file to a wasm64 object, which carries its device code in a custom section.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::arguments::{Goal, Invocation, Source, joined};
use crate::toolchain::{DEVICE_TRIPLE, HOST_TARGET, Toolchain, run};
use crate::{Build, Language, ir};

#[rustfmt::skip]
const BOTH_SIDES: &[&str] = &[
    "-fopenmp", "-D__OFFHOST__", "-Wno-unused-command-line-argument",
    // clang's wrappers for GPUs clash with musl's headers.
    "-nogpuinc",
    // A hidden `declare target` variable gets no entry.
    "-fvisibility=default",
    // wasm64's types, so that both sides mangle names alike.
    "-U__INT64_TYPE__", "-D__INT64_TYPE__=long long int",
    "-U__UINT64_TYPE__", "-D__UINT64_TYPE__=long long unsigned int",
    "-U__INTMAX_TYPE__", "-D__INTMAX_TYPE__=long long int",
    "-U__UINTMAX_TYPE__", "-D__UINTMAX_TYPE__=long long unsigned int",
    // One format and one alignment, so that both sides lay structs out alike. The guest's heap
    // still aligns to 8 bytes only.
    "-Xclang=-mlong-double-128", "-fnew-alignment=8", "-fmax-type-align=8",
    // A `throw` ends the program.
    "-fignore-exceptions",
    "-Xarch_host", "-msimd128",
    "-Xarch_device", "-fPIC",
];

pub fn ask(toolchain: &Toolchain, invocation: &Invocation) -> Result<()> {
    run(toolchain.command("clang").arg(HOST_TARGET).args(&invocation.flags))
}

fn front_end(build: &Build<'_>) -> Command {
    let sysroot = build.libraries.sysroot();
    let mut clang = build.toolchain.command("clang");
    if build.language == Language::Cxx {
        clang.arg("--driver-mode=g++");
    }
    clang.arg(HOST_TARGET).arg(joined("--sysroot=", &sysroot));
    clang.arg(joined("-fopenmp-targets=", DEVICE_TRIPLE)).args(BOTH_SIDES);
    clang.args(&build.invocation.flags).arg("-isystem").arg(sysroot.join("include/compat"));
    clang
}

fn add_source(clang: &mut Command, source: &Source) {
    clang.arg("-x").arg(source.language.as_deref().unwrap_or("none".as_ref())).arg(&source.path);
}

pub fn preprocess(build: &Build<'_>) -> Result<()> {
    let mut clang = front_end(build);
    clang.arg("--offload-host-only");
    build.invocation.sources().for_each(|source| add_source(&mut clang, source));
    if let Some(output) = &build.invocation.output {
        clang.arg("-o").arg(output);
    }
    run(&mut clang)
}

pub fn compile(build: &Build<'_>, source: &Source, object: &Path) -> Result<()> {
    let (invocation, code) = (&build.invocation, build.scratch.join("host.ll"));
    let mut clang = front_end(build);
    if !invocation.wants_debug_information {
        // Without debug information, clang passes the runtime no names and no lines.
        clang.arg("-gline-tables-only");
    }
    if invocation.has_flag(&["-MD", "-MMD"]) {
        // clang would name both after the file of IR.
        let product = invocation.output_for(source);
        if !invocation.has_flag(&["-MF"]) {
            clang.arg("-MF").arg(product.with_extension("d"));
        }
        if !invocation.has_flag(&["-MT", "-MQ"]) {
            clang.arg("-MQ").arg(product);
        }
    }
    // The host's code is optimised only once it is mended.
    clang
        .args(["-Xarch_host", "-Xclang=-disable-llvm-passes", "-S", "-emit-llvm", "-o"])
        .arg(&code);
    add_source(&mut clang, source);
    run(&mut clang)?;

    let mended = ir::mend(&fs::read_to_string(&code)?);
    fs::write(&code, mended.with_context(|| format!("cannot compile {:?}", source.path))?)?;

    let mut clang = build.toolchain.command("clang");
    clang.args([
        HOST_TARGET,
        "-msimd128",
        if invocation.goal == Goal::Assembly { "-S" } else { "-c" },
    ]);
    clang.args(invocation.has_flag(&["-emit-llvm"]).then_some("-emit-llvm"));
    run(clang
        .args(&invocation.optimisation)
        .arg("-Wno-deprecated-ofast")
        .arg(code)
        .arg("-o")
        .arg(object))
}
