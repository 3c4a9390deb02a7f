//! Compiles one file to a wasm64 object, which carries its device code in a custom section.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use offhost_image::{Architecture, Format};

use crate::arguments::{Goal, Invocation, Source, joined};
use crate::toolchain::{DEVICE_TRIPLE, HOST_TARGET, Toolchain, run};
use crate::{Build, Language, ir};

#[rustfmt::skip]
const BOTH_SIDES: &[&str] = &[
    "-fopenmp", "-D__OFFHOST__", "-Wno-unused-command-line-argument",
    // A hidden `declare target` variable gets no entry.
    "-fvisibility=default",
    // wasm64's types, so that both sides mangle names alike.
    "-U__INT64_TYPE__", "-D__INT64_TYPE__=long long int",
    "-U__UINT64_TYPE__", "-D__UINT64_TYPE__=long long unsigned int",
    "-U__INTMAX_TYPE__", "-D__INTMAX_TYPE__=long long int",
    "-U__UINTMAX_TYPE__", "-D__UINTMAX_TYPE__=long long unsigned int",
    // A `throw` ends the program.
    "-fignore-exceptions",
];

/// clang's wrappers for GPUs clash with musl's headers.
const HOST_SIDE: &str = "--offload-host-only -nogpuinc -msimd128";

/// clang's driver cannot be given the host's IR, so this asks its front end for the device's side.
/// The host's side has had its warnings, and its `long double` has 128 bits.
const DEVICE_SIDE: &str = "-c -w -fPIC -mlong-double-128 -nostdlibinc -Xclang=-fopenmp-is-target-device \
    -Xclang=-aux-triple -Xclang=wasm64-unknown-emscripten -Xclang=-fopenmp-host-ir-file-path";

/// These send indirect calls through the thunk in `device/indirect.c`.
const THROUGH_THUNK: &str = "-Xclang=-target-feature -Xclang=+retpoline-indirect-calls \
    -Xclang=-target-feature -Xclang=+retpoline-external-thunk";

/// On WebAssembly alone, a `main` of two parameters has them in the names of its lambdas and local
/// types, so the two sides would not agree on a template's kernel. One of three is plain on both.
const IN_MANGLED_MAIN: &str = "Z4mainiP";
const PLAIN_MAIN: &str = "-Dmain(...)=main(__VA_ARGS__, char **)";

const DEPENDENCY_FLAGS: [&str; 2] = ["-MD", "-MMD"];

pub fn ask(toolchain: &Toolchain, invocation: &Invocation) -> Result<()> {
    run(toolchain.command("clang").arg(HOST_TARGET).args(&invocation.flags))
}

fn front_end(build: &Build<'_>) -> Command {
    let mut clang = build.toolchain.command("clang");
    clang.args((build.language == Language::Cxx).then_some("--driver-mode=g++"));
    clang.args(BOTH_SIDES).args(&build.invocation.flags);
    clang.arg("-isystem").arg(build.libraries.sysroot().join("include/compat"));
    clang
}

fn host_front_end(build: &Build<'_>) -> Command {
    let mut clang = front_end(build);
    clang.arg(HOST_TARGET).arg(joined("--sysroot=", build.libraries.sysroot()));
    clang.arg(joined("-fopenmp-targets=", DEVICE_TRIPLE)).args(HOST_SIDE.split(' '));
    clang
}

fn add_source(clang: &mut Command, source: &Source) {
    clang.arg("-x").arg(source.language.as_deref().unwrap_or("none".as_ref())).arg(&source.path);
}

pub fn preprocess(build: &Build<'_>) -> Result<()> {
    let mut clang = host_front_end(build);
    build.invocation.sources().for_each(|source| add_source(&mut clang, source));
    if let Some(output) = &build.invocation.output {
        clang.arg("-o").arg(output);
    }
    run(&mut clang)
}

pub fn compile(build: &Build<'_>, source: &Source, object: &Path) -> Result<()> {
    if source.path == Path::new("-") {
        // It is read once for each side.
        let path = build.scratch.join("stdin");
        io::copy(&mut io::stdin(), &mut File::create(&path)?)?;
        return compile(build, &Source { path, language: source.language.clone() }, object);
    }
    let (mut code, mut extra) = (host_code(build, source, &[])?, &[][..]);
    if code.lines().any(|line| line.starts_with(ir::KERNEL_NAME) && line.contains(IN_MANGLED_MAIN))
    {
        extra = &[PLAIN_MAIN, "-w"];
        code = host_code(build, source, extra)?;
    }
    let host_code = build.scratch.join("mended.ll");
    fs::write(
        &host_code,
        ir::mend(&code).with_context(|| format!("cannot compile {:?}", source.path))?,
    )?;
    let device_code = device_code(build, source, extra, &host_code)?;
    let invocation = &build.invocation;
    let mut clang = build.toolchain.command("clang");
    clang.args([HOST_TARGET, "-msimd128", "-Wno-deprecated-ofast"]).args(&invocation.optimisation);
    // They would be about the host's copies of target regions, which seldom run.
    clang.arg("-Wno-pass-failed");
    clang.arg(if invocation.goal == Goal::Assembly { "-S" } else { "-c" });
    clang.args(invocation.has_flag(&["-emit-llvm"]).then_some("-emit-llvm"));
    clang.arg(joined("-Xclang=-fembed-offload-object=", device_code));
    run(clang.arg(host_code).arg("-o").arg(object))
}

/// Gives IR that is not yet optimised.
fn host_code(build: &Build<'_>, source: &Source, extra: &[&str]) -> Result<String> {
    let (invocation, code) = (&build.invocation, build.scratch.join("host.ll"));
    let mut clang = host_front_end(build);
    if !invocation.wants_debug_information {
        // Without debug information, clang passes the runtime no names and no lines.
        clang.arg("-gline-tables-only");
    }
    if invocation.has_flag(&DEPENDENCY_FLAGS) {
        // clang would name both after the file of IR.
        let product = invocation.output_for(source);
        if !invocation.has_flag(&["-MF"]) {
            clang.arg("-MF").arg(product.with_extension("d"));
        }
        if !invocation.has_flag(&["-MT", "-MQ"]) {
            clang.arg("-MQ").arg(product);
        }
    }
    clang.args(["-Xclang=-disable-llvm-passes", "-S", "-emit-llvm"]);
    add_source(clang.arg("-o").arg(&code), source);
    run(clang.args(extra))?;
    Ok(fs::read_to_string(code)?)
}

/// Gives a container with the device's object.
fn device_code(
    build: &Build<'_>,
    source: &Source,
    extra: &[&str],
    host_code: &Path,
) -> Result<PathBuf> {
    let (regions, code) = (build.scratch.join("host.bc"), build.scratch.join("device.o"));
    run(build.toolchain.command("llvm-as").arg(host_code).arg("-o").arg(&regions))?;

    let (mut clang, headers) = (front_end(build), build.libraries.sysroot().join("include"));
    clang.args(["-target", DEVICE_TRIPLE]).args(&build.invocation.device_flags).args(extra);
    clang.args(THROUGH_THUNK.split_whitespace());
    clang.args(DEVICE_SIDE.split_whitespace()).arg(joined("-Xclang=", regions));
    clang.arg("-stdlib++-isystem").arg(headers.join("c++/v1")).arg("-idirafter").arg(headers);
    if build.invocation.has_flag(&DEPENDENCY_FLAGS) {
        clang.arg("-MF").arg(build.scratch.join("device.d"));
    }
    add_source(clang.arg("-o").arg(&code), source);
    run(&mut clang)?;

    let mut container = Vec::new();
    let architecture = Architecture::X86(build.invocation.device_level.unwrap_or(1));
    offhost_image::pack(&mut container, Format::Elf, architecture, &fs::read(&code)?);
    fs::write(&code, container)?;
    Ok(code)
}
