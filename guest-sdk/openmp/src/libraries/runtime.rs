//! The archives that are made of `runtime/`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use include_dir::Dir;

use super::{Libraries, SOURCES};
use crate::arguments::linker::{BUILT_IN_LIBRARIES, CUDA_LIBRARIES};
use crate::back_end;
use crate::front_end::{self, Side};
use crate::toolchain::{DEVICE_TRIPLE, Toolchain, run};

pub const GUEST_ARCHIVE: &str = "guest.a";
pub const EXCEPTIONS_ARCHIVE: &str = "exceptions.a";
pub const DEVICE_ARCHIVE: &str = "device.a";

const FLAGS: &str = "-c -O2 -Wall -Wextra -Wno-c23-extensions -Wno-deprecated-non-prototype";
/// Up to C17 a function can be called without its prototype, which `guest/teams.c` needs.
const GUEST_FLAGS: &str = "-std=gnu17";
/// It is the bridge to the machine's libraries, so it is native code with their headers.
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

    let (mut guest, mut device) = (for_host(toolchain, libraries), toolchain.command("clang"));
    guest.arg(GUEST_FLAGS);
    device.args(["-target", DEVICE_TRIPLE]).args(DEVICE_FLAGS.split_whitespace());
    let part = |name| SOURCES.get_dir(name).expect("the crate has it");
    archive(toolchain, folder, guest, &[part("guest"), part("libc")], GUEST_ARCHIVE)?;
    archive(
        toolchain,
        folder,
        for_host(toolchain, libraries),
        &[part("exceptions")],
        EXCEPTIONS_ARCHIVE,
    )?;
    archive(toolchain, folder, device, &[part("device")], DEVICE_ARCHIVE)
}

pub fn for_host(toolchain: &Toolchain, libraries: &Libraries) -> Command {
    let mut clang = front_end::plain(toolchain, libraries, Side::Host);
    front_end::add_system_headers(&mut clang, libraries);
    clang.args(back_end::HOST_EXCEPTIONS);
    clang
}

/// Compiles the sources of some parts, which have been extracted to the folder.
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
    run(clang.args(FLAGS.split(' ')).args(&sources).current_dir(folder))?;
    let objects =
        sources.iter().filter_map(|path| Some(Path::new(path.file_name()?).with_extension("o")));
    run(toolchain.command("llvm-ar").args(["rc", name]).args(objects).current_dir(folder))
}
