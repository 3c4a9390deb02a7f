//! Builds the archives from the sources in `runtime/`.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use include_dir::{Dir, include_dir};

use super::emscripten::sources_folder;
use super::layout::{CHECKED_ARCHIVE, CXX_ARCHIVE, DEVICE_ARCHIVE, GUEST_ARCHIVE, Libraries};
use crate::arguments::joined;
use crate::arguments::linker::{BUILT_IN_LIBRARIES, CUDA_LIBRARIES};
use crate::front_end::Side;
use crate::toolchain::{DEVICE_TRIPLE, Toolchain, run};
use crate::{back_end, front_end};

/// The runtime's sources are embedded, so that an installed binary has them.
pub static SOURCES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/runtime");

const FLAGS: &str = "-c -O2 -Wall -Wextra -Wno-c23-extensions -Wno-deprecated-non-prototype";
/// Up to C17 a function can be called without its prototype, which `guest/host/regions.c` needs.
const GUEST_FLAGS: &str = "-std=gnu17";
/// `libc` includes some sources, and musl's internal headers, from these of Emscripten's folders.
const INTERNAL_FOLDERS: [&str; 4] =
    [".", "libc/musl/src/internal", "libc/musl/src/stdio", "pthread"];
/// The device's runtime calls the machine's libraries, so it is compiled natively with their
/// headers.
const DEVICE_FLAGS: &str = "-D_GNU_SOURCE -fPIC -fvisibility=hidden -ffunction-sections \
    -fdata-sections -fno-builtin -mlong-double-128";

pub fn recipe() -> String {
    [FLAGS, GUEST_FLAGS, DEVICE_FLAGS, offhost_c::ABI_HEADER, &CUDA_LIBRARIES.concat()].concat()
}

pub fn build(toolchain: &Toolchain, libraries: &Libraries) -> Result<()> {
    let folder = &libraries.runtime;
    SOURCES.extract(folder)?;
    fs::write(folder.join("guest/offhost_abi.h"), offhost_c::ABI_HEADER)?;
    fs::create_dir(folder.join("lib"))?;
    for name in [BUILT_IN_LIBRARIES, CUDA_LIBRARIES].concat() {
        fs::write(folder.join(format!("lib/lib{name}.a")), "!<arch>\n")?;
    }

    let mut guest = for_host(toolchain, libraries);
    let internal = INTERNAL_FOLDERS.map(|name| sources_folder(toolchain).join(name));
    guest.arg(GUEST_FLAGS).args(internal.map(|folder| joined("-idirafter", folder)));
    let part = |name| SOURCES.get_dir(name).expect("the crate has it");
    let parts = ["guest", "guest/host", "libc"].map(part);
    archive(toolchain, folder, guest, &parts, GUEST_ARCHIVE)?;
    archive(toolchain, folder, for_host(toolchain, libraries), &[part("cxx")], CXX_ARCHIVE)?;
    archive(toolchain, folder, for_device(toolchain), &[part("device")], DEVICE_ARCHIVE)?;
    archive(toolchain, folder, for_device(toolchain), &[part("checked")], CHECKED_ARCHIVE)
}

fn for_device(toolchain: &Toolchain) -> Command {
    let mut clang = toolchain.command("clang");
    clang.args(["-target", DEVICE_TRIPLE]).args(DEVICE_FLAGS.split_whitespace());
    clang
}

pub fn for_host(toolchain: &Toolchain, libraries: &Libraries) -> Command {
    let mut clang = front_end::plain(toolchain, libraries, Side::Host);
    front_end::add_system_headers(&mut clang, libraries);
    clang.args(back_end::HOST_EXCEPTIONS);
    clang
}

/// Compiles and archives the sources of `parts`, which must already be extracted to `folder`.
pub fn archive(
    toolchain: &Toolchain,
    folder: &Path,
    mut clang: Command,
    parts: &[&Dir<'_>],
    name: &str,
) -> Result<()> {
    let files = parts.iter().flat_map(|part| part.files());
    let is_source =
        |path: &&Path| path.extension().is_some_and(|ending| ending == "c" || ending == "cpp");
    let sources: Vec<_> = files.map(|file| file.path()).filter(is_source).collect();
    // clang writes all objects to one folder, where one would silently replace another.
    let names: HashSet<_> = sources.iter().map(|path| path.file_stem()).collect();
    ensure!(names.len() == sources.len(), "two sources of {name} have the same name");
    run(clang.args(FLAGS.split(' ')).args(&sources).current_dir(folder))?;
    let objects =
        sources.iter().filter_map(|path| Some(Path::new(path.file_name()?).with_extension("o")));
    run(toolchain.command("llvm-ar").args(["rc", name]).args(objects).current_dir(folder))
}
