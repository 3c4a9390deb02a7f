//! Links a guest. The first pass finds which objects it needs, and so which device code. The
//! second adds that code, linked as one image.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use offhost_image::{Architecture, Format, Member};

use crate::arguments::joined;
use crate::toolchain::{DEVICE_TRIPLE, HOST_TARGET, run};
use crate::{Build, libraries, output, sections};

/// The stack is as large as on Linux, and comes first so that its overflow traps.
const GUEST_FLAGS: &str = "-mwasm64 --stack-first --export=__stack_pointer --wrap=__cxa_throw";
const STACK_BYTES: u64 = 8 << 20;
const DEVICE_FLAGS: &str =
    "-shared -fuse-ld=lld -Wl,-Bsymbolic,--no-undefined,--gc-sections,--as-needed";
/// The calls that `device/support.c` gives the device's own streams.
const STREAM_CALLS: [&str; 7] =
    ["fflush", "fprintf", "fputc", "fputs", "fwrite", "putc", "vfprintf"];
/// libstdc++ is for `new`, `delete` and the guards of statics.
const DEVICE_LIBRARIES: &str = "-lomp -lm -l:libatomic.so.1 -l:libstdc++.so.6";

const IMAGE_SOURCE: &str = r#"
_Alignas(8) char offhost_image[] = {
#embed "image"
};
const unsigned long offhost_image_bytes = sizeof offhost_image;
"#;

pub fn link(build: &Build<'_>, inputs: &[OsString]) -> Result<()> {
    let first = link_guest(build, inputs, None)?;
    let objects = sections::device_objects(sections::split(&first)?.1)?;
    let level = |object: &Member<'_>| object.label.strip_prefix("x86-64-v")?.parse().ok();
    let module = if objects.is_empty() {
        first
    } else {
        let architecture = Architecture::X86(objects.iter().filter_map(level).max().unwrap_or(1));
        let image = embed(build, &link_device(build, &objects)?, architecture)?;
        sections::split(&link_guest(build, inputs, Some(&image))?)?.0
    };
    output::write(build.invocation.output.as_deref().unwrap_or(Path::new("a.out")), &module)
}

fn link_guest(build: &Build<'_>, inputs: &[OsString], image: Option<&Path>) -> Result<Vec<u8>> {
    let (module, libraries) = (build.scratch.join("guest.wasm"), &build.libraries);
    let mut linker = build.toolchain.command("wasm-ld");
    linker.args(GUEST_FLAGS.split(' ')).arg("-o").arg(&module);
    linker.arg("-z").arg(format!("stack-size={}", STACK_BYTES + output::NULL_GUARD_BYTES));
    linker.args((!build.invocation.wants_debug_information).then_some("--strip-debug"));
    linker.arg(libraries.system("crt1")).args(image).args(inputs);
    // All of it, since it replaces weak functions of libc.
    linker.arg("--whole-archive").arg(libraries.guest_runtime()).arg("--no-whole-archive");
    linker.args(libraries::CXX.iter().chain(&libraries::C).map(|name| libraries.system(name)));
    run(&mut linker)?;
    Ok(fs::read(module)?)
}

fn link_device(build: &Build<'_>, objects: &[Member<'_>]) -> Result<Vec<u8>> {
    let image = build.scratch.join("device.so");
    let mut clang = build.toolchain.command("clang");
    clang.args(["-target", DEVICE_TRIPLE]).args(DEVICE_FLAGS.split(' ')).arg("-o").arg(&image);
    clang.args((!build.invocation.wants_debug_information).then_some("-Wl,--strip-debug"));
    clang.args(STREAM_CALLS.map(|name| format!("-Wl,--wrap={name}")));
    for (index, object) in objects.iter().enumerate() {
        let path = build.scratch.join(format!("device-code-{index}.o"));
        fs::write(&path, &object.bytes)?;
        clang.arg(path);
    }
    clang.arg("-Wl,--whole-archive").arg(build.libraries.device_runtime());
    clang.arg("-Wl,--no-whole-archive").arg(joined("-L", build.toolchain.llvm.join("lib")));
    run(clang.args(DEVICE_LIBRARIES.split(' '))).inspect_err(|_| {
        eprintln!(
            "offhost: the device code did not link. A function or variable that a target region \
             takes from another file needs `#pragma omp declare target` there. Of `std::`, a region \
             has only what its headers define."
        );
    })?;
    Ok(fs::read(image)?)
}

/// Makes an object that holds the image, in a container that says which processors run it.
fn embed(build: &Build<'_>, image: &[u8], architecture: Architecture) -> Result<PathBuf> {
    let mut container = Vec::new();
    offhost_image::pack(&mut container, Format::Elf, architecture, image);
    fs::write(build.scratch.join("image"), container)?;
    fs::write(build.scratch.join("image.c"), IMAGE_SOURCE)?;
    let mut clang = build.toolchain.command("clang");
    run(clang
        .args([HOST_TARGET, "-std=c23", "-funsigned-char", "-c", "image.c"])
        .current_dir(build.scratch))?;
    Ok(build.scratch.join("image.o"))
}
