//! The toolchain file for CMake.

use std::io::Write;

use anyhow::{Context, Result};

use crate::context::Build;
use crate::toolchain::Toolkit;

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

/// CMake treats the driver as nvcc. These settings supply what CMake would otherwise learn by
/// probing nvcc.
const CUDA_SETTINGS: &str = r#"
set(CMAKE_CUDA_COMPILER "${OFFHOST}")
set(CMAKE_CUDA_COMPILER_ARG1 nvcc)
set(CMAKE_CUDA_COMPILER_ID_RUN TRUE)
set(CMAKE_CUDA_COMPILER_ID NVIDIA)
set(CMAKE_CUDA_COMPILER_VERSION ${OFFHOST_CUDA_VERSION})
set(CMAKE_CUDA_COMPILER_TOOLKIT_VERSION ${OFFHOST_CUDA_VERSION})
get_filename_component(CMAKE_CUDA_COMPILER_TOOLKIT_ROOT "${OFFHOST_CUDA_HEADERS}" DIRECTORY)
set(CMAKE_CUDA_STANDARD_COMPUTED_DEFAULT 17)
set(CMAKE_CUDA_EXTENSIONS_COMPUTED_DEFAULT ON)
set(CMAKE_CUDA_COMPILER_PRODUCED_OUTPUT "
#$ INCLUDES=\"-I${OFFHOST_CUDA_HEADERS}\"
#$ LIBRARIES= -lcudart_static
#$ cicc -arch compute_75
#$ \"${OFFHOST}\" -lcudart_static
")
set(CMAKE_CUDA_LINK_EXECUTABLE "<CMAKE_CUDA_COMPILER> <LINK_FLAGS> <OBJECTS> -o <TARGET> <LINK_LIBRARIES>")
set(CMAKE_EXECUTABLE_SUFFIX_CUDA .wasm)

# For find_package(CUDAToolkit).
foreach(library CUDART cudart_LIBRARY cudart_static_LIBRARY)
  set(CUDA_${library} "${OFFHOST_CUDA_RUNTIME}" CACHE FILEPATH "")
endforeach()
"#;

pub fn print_toolchain_file(build: &Build<'_>) -> Result<()> {
    let mut paths = vec![
        ("OFFHOST", std::env::current_exe()?),
        ("OFFHOST_LLVM", build.toolchain.llvm.clone()),
        ("OFFHOST_SYSROOT", build.libraries.sysroot()),
        ("OFFHOST_LIBRARIES", build.libraries.placeholders().to_owned()),
    ];
    let mut settings = SETTINGS.to_owned();
    if let Some(runtime) = build.libraries.cuda_runtime() {
        let Toolkit { headers, version: [major, minor], .. } = build.toolchain.toolkit()?;
        paths.extend([("OFFHOST_CUDA_HEADERS", headers), ("OFFHOST_CUDA_RUNTIME", runtime)]);
        settings += &format!("\nset(OFFHOST_CUDA_VERSION {major}.{minor}.0){CUDA_SETTINGS}");
    }
    let mut text = String::from("# Made by offhost's `--cmake-toolchain`, for this machine.\n");
    for (variable, path) in paths {
        let path = path.to_str().with_context(|| format!("{path:?} is not UTF-8"))?;
        let quoted = path.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
        text += &format!("set({variable} \"{quoted}\")\n");
    }
    Ok(std::io::stdout().write_all((text + &settings).as_bytes())?)
}
