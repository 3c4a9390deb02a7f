//! Links a guest in two passes. The first finds which objects it needs, and so which device code.
//! The second adds that code, linked into one image for each device.

mod code_offsets;
mod cpu;
mod gpu;
mod indirect_calls;
mod sections;
mod shared_memory;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use offhost_abi::{NULL_GUARD_BYTES, NULL_GUARD_SECTION, UNIFIED_MEMORY_SECTION};
use offhost_image::{Architecture, Format, Member};

use crate::arguments::joined;
use crate::context::Build;
use crate::cuda::images;
use crate::gpu::Gpu;
use crate::toolchain::{HOST_TARGET, run};
use crate::{ir, output};

/// The stack is placed first in memory, so that an overflow traps.
const FLAGS: &str = "-mwasm64 --shared-memory --stack-first --export=__stack_pointer \
    --wrap=times --wrap=__floatscan --wrap=vsnprintf";
/// This links `cxx/uncaught.cpp`, and with it a demangler that is larger than most programs. So only
/// a program that needs the member which defines that function gets it.
const WRAP_THROW: &str = "--wrap=__cxa_throw";
const THROWING_MEMBER: &str = "(cxa_exception.o)";
/// The default stack size is Linux's.
const USUAL_STACK_BYTES: u64 = 8 << 20;
const STACK_ALIGNMENT: u64 = 16;

/// `libc/maths.c` wraps these functions to set `errno`, for each of the three floating-point types.
const MATHS_WITH_ERRNO: &str = "acos acosh asin atanh cos cosh exp exp2 expm1 fmod hypot lgamma log \
    log10 log1p log2 pow remainder sin sinh sqrt tan tgamma";

const OPENMP_IMAGES: &str = r#"
_Alignas(8) char offhost_image[] = {
#embed "images"
};
const unsigned long offhost_image_bytes = sizeof offhost_image;
"#;

const CUDA_IMAGES: &str = r#"
_Alignas(8) const char offhost_linked_image[] = {
#embed "images"
};
"#;

const CUDA_ADVICE: &str = "offhost: a guest has only CUDA's runtime API, without textures, surfaces, graphs, \
    IPC and interoperation with graphics. It has neither the driver's API nor closed libraries such as cuBLAS.";

pub fn link(build: &Build<'_>, inputs: &[OsString]) -> Result<()> {
    let members = build.scratch.join("members");
    let first = link_guest(build, inputs, &[], Some(joined("--why-extract=", &members)))
        .inspect_err(|_| {
            build.invocation.cuda.iter().for_each(|_| eprintln!("{CUDA_ADVICE}"));
        })?;
    let objects = sections::device_objects(sections::split(&first, sections::DEVICE_CODE)?.1)?;
    let (of_cuda, of_openmp): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(images::is_relocatable);
    let mut embedded = Vec::new();
    if !of_cuda.is_empty() {
        embedded.push(embed(build, "cuda", CUDA_IMAGES, &images::link(build, of_cuda)?)?);
    }
    // A CUDA program with no target region gets no CPU image. If it had one, `offhost run` could
    // not tell that it needs a GPU.
    if of_openmp
        .iter()
        .any(|object| build.invocation.cuda.is_none() || ir::has_kernels(&object.bytes))
    {
        embedded.push(embed(build, "openmp", OPENMP_IMAGES, &link_images(build, of_openmp)?)?);
    }
    let wrap = String::from_utf8_lossy(&fs::read(members)?)
        .contains(THROWING_MEMBER)
        .then(|| WRAP_THROW.into());
    let module = if embedded.is_empty() && wrap.is_none() {
        first
    } else {
        link_guest(build, inputs, &embedded, wrap)?
    };
    let module = sections::split(&module, sections::DEVICE_CODE)?.0;
    let module = indirect_calls::with_adapters(&module)?;
    let module = shared_memory::imported(&shared_memory::without_clearing(&module)?)?;
    // Each object that asks for unified memory has left a byte in that section.
    let (mut module, requests) = sections::split(&module, UNIFIED_MEMORY_SECTION)?;
    if !requests.is_empty() {
        sections::add_empty(&mut module, UNIFIED_MEMORY_SECTION);
    }
    sections::add_empty(&mut module, NULL_GUARD_SECTION);
    output::write(build.invocation.output.as_deref().unwrap_or(Path::new("a.out")), &module)
}

/// Returns a container with one or two images for the CPU, and for each GPU.
fn link_images(build: &Build<'_>, objects: Vec<Member<'_>>) -> Result<Vec<u8>> {
    let (for_cpu, mut for_gpus): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(|object| object.label.starts_with("x86-64"));
    let level = |object: &Member<'_>| object.label.strip_prefix("x86-64-v")?.parse().ok();
    let architecture = Architecture::X86(for_cpu.iter().filter_map(level).max().unwrap_or(1));
    let cpu::Images { usual, checked } = cpu::link(build, for_cpu)?;
    let mut container = Vec::new();
    offhost_image::pack(&mut container, Format::Elf, architecture, &usual);
    if let Some(checked) = checked {
        offhost_image::pack_checked(&mut container, architecture, &checked);
    }

    for_gpus.sort_by(|a, b| a.label.cmp(&b.label));
    for objects in for_gpus.chunk_by(|a, b| a.label == b.label) {
        let gpu = Gpu::named(&objects[0].label)?;
        for (format, image) in gpu::link(build, gpu, objects)? {
            offhost_image::pack(&mut container, format, gpu.architecture, &image);
        }
    }
    Ok(container)
}

fn link_guest(
    build: &Build<'_>,
    inputs: &[OsString],
    images: &[PathBuf],
    flag: Option<OsString>,
) -> Result<Vec<u8>> {
    let (module, libraries) = (build.scratch.join("guest.wasm"), &build.libraries);
    let stack_bytes = build.invocation.stack_bytes.unwrap_or(USUAL_STACK_BYTES);
    let stack_bytes = stack_bytes.next_multiple_of(STACK_ALIGNMENT) + NULL_GUARD_BYTES;
    let mut linker = build.toolchain.command("wasm-ld");
    linker.args(FLAGS.split(' ')).arg("-z").arg(format!("stack-size={stack_bytes}"));
    for name in MATHS_WITH_ERRNO.split_whitespace() {
        linker.args(["", "f", "l"].map(|suffix| format!("--wrap={name}{suffix}")));
    }
    linker.arg(format!("--export={}", indirect_calls::TYPES_SYMBOL));
    linker.args(build.invocation.strip_flag()).args(flag);
    linker.arg("-o").arg(&module).args(images).args(inputs).args(libraries.cuda_runtime());
    // The whole archive is linked, because it replaces weak functions of libc.
    linker.arg("--whole-archive").arg(libraries.guest_runtime()).arg("--no-whole-archive");
    run(linker.arg(libraries.cxx_runtime()).args(libraries.system_archives()))?;
    Ok(fs::read(module)?)
}

/// Compiles `source`, which embeds the bytes of `images`, and returns the object's path.
fn embed(build: &Build<'_>, name: &str, source: &str, images: &[u8]) -> Result<PathBuf> {
    let path = build.scratch.join(format!("{name}-images.c"));
    fs::write(build.scratch.join("images"), images)?;
    fs::write(&path, source)?;
    let mut clang = build.toolchain.command("clang");
    run(clang
        .args([HOST_TARGET, "-std=c23", "-funsigned-char", "-c"])
        .arg(&path)
        .current_dir(build.scratch))?;
    Ok(path.with_extension("o"))
}
