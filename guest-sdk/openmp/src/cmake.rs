//! The toolchain file for CMake.

use std::io::Write;

use anyhow::{Context, Result};

use crate::Build;

const SETTINGS: &str = r#"
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR wasm64)
set(CMAKE_C_COMPILER "${OFFHOST}" cc)
set(CMAKE_CXX_COMPILER "${OFFHOST}" c++)
set(CMAKE_AR "${OFFHOST_LLVM}/bin/llvm-ar" CACHE FILEPATH "")
set(CMAKE_RANLIB "${OFFHOST_LLVM}/bin/llvm-ranlib" CACHE FILEPATH "")
# Tests get their arguments, folder and variables as native ones do.
set(CMAKE_CROSSCOMPILING_EMULATOR "${OFFHOST}" run-trusted --)

# The machine's own libraries and headers are of no use to a guest.
list(APPEND CMAKE_FIND_ROOT_PATH "${OFFHOST_SYSROOT}" "${OFFHOST_LIBRARIES}")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)

foreach(language C CXX)
  set(CMAKE_EXECUTABLE_SUFFIX_${language} .wasm)
  # OpenMP is always on, and its runtime is always linked.
  set(OpenMP_${language}_FLAGS -fopenmp CACHE STRING "")
  set(OpenMP_${language}_LIB_NAMES "" CACHE STRING "")
endforeach()
"#;

pub fn print_toolchain_file(build: &Build<'_>) -> Result<()> {
    let paths = [
        ("OFFHOST", std::env::current_exe()?),
        ("OFFHOST_LLVM", build.toolchain.llvm.clone()),
        ("OFFHOST_SYSROOT", build.libraries.sysroot()),
        ("OFFHOST_LIBRARIES", build.libraries.placeholders().to_owned()),
    ];
    let mut text = String::from("# Made by `offhost cc --cmake-toolchain`, for this machine.\n");
    for (variable, path) in paths {
        let path = path.to_str().with_context(|| format!("{path:?} is not UTF-8"))?;
        let quoted = path.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
        text += &format!("set({variable} \"{quoted}\")\n");
    }
    Ok(std::io::stdout().write_all((text + SETTINGS).as_bytes())?)
}
