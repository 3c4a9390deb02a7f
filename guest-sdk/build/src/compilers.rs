//! Finds each target's compiler, and gives its flags.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

const CC: &str = "OFFHOST_CC";
const PTX_COMPILER: &str = "OFFHOST_PTX_COMPILER";
const PTXAS: &str = "OFFHOST_PTXAS";
pub const VARIABLES: [&str; 3] = [CC, PTX_COMPILER, PTXAS];

/// The first clang that compiles plain C to PTX kernels.
const OLDEST_CLANG: u32 = 17;
/// Debian and Ubuntu put the version in the name. Those up to this one are tried.
const NEWEST_CLANG: u32 = 30;

const CPU: &str = "-O3 -shared -fPIC -s -fvisibility=hidden -fno-math-errno -Wall \
    -Wl,-Bsymbolic,--as-needed,--no-undefined";
/// Spelt out, since `-march=x86-64-v3` needs GCC 11.
const AVX2: &str = "-mavx2 -mfma -mbmi -mbmi2 -mf16c -mlzcnt -mmovbe";
const AVX512: &str =
    "-mavx512f -mavx512bw -mavx512cd -mavx512dq -mavx512vl -mprefer-vector-width=512";

/// Every driver since CUDA 12.0 compiles this PTX for Turing and all later GPUs.
const CLANG_PTX: &str = "--target=nvptx64-nvidia-cuda -march=sm_75 --cuda-feature=+ptx80 -O3 -S \
    -ffreestanding -nogpulib -nostdlibinc -Wall";
const NVCC_PTX: &str = "-x cu -arch=compute_75 -O3 -ptx";

fn chosen(variable: &str) -> Option<OsString> {
    std::env::var_os(variable).filter(|program| !program.is_empty())
}

fn command(program: impl AsRef<OsStr>, flags: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(flags.iter().flat_map(|flags| flags.split_whitespace()));
    command
}

/// What a program prints when asked, if it is there.
fn ask(program: impl AsRef<OsStr>, question: &str) -> Option<String> {
    let answer = Command::new(program).arg(question).output().ok()?;
    answer.status.success().then(|| String::from_utf8_lossy(&answer.stdout).into_owned())
}

/// A command for each x86-64 level.
pub fn for_cpu() -> [(u8, Command); 3] {
    let cc = chosen(CC).unwrap_or("cc".into());
    let levels = [(1, &[CPU][..]), (3, &[CPU, AVX2]), (4, &[CPU, AVX2, AVX512])];
    levels.map(|(level, flags)| (level, command(&cc, flags)))
}

pub fn for_ptx() -> Option<Command> {
    let versioned = (OLDEST_CLANG..=NEWEST_CLANG).rev().map(|version| format!("clang-{version}"));
    let clang = || versioned.chain(["clang".to_owned()]).find(|clang| makes_ptx(clang));
    let nvcc = || ask("nvcc", "--version").map(|_| "nvcc".to_owned());
    let compiler = chosen(PTX_COMPILER).or_else(|| clang().or_else(nvcc).map(Into::into))?;
    let is_nvcc = ask(&compiler, "--version").is_some_and(|version| version.contains("NVIDIA"));
    Some(command(compiler, &[if is_nvcc { NVCC_PTX } else { CLANG_PTX }]))
}

fn makes_ptx(clang: &str) -> bool {
    let major = |version: String| version.split('.').next()?.parse::<u32>().ok();
    ask(clang, "-dumpversion").and_then(major).is_some_and(|major| major >= OLDEST_CLANG)
        && ask(clang, "--print-targets").is_some_and(|targets| targets.contains("nvptx64"))
}

pub fn for_cubin(architecture: &str, ptx: &Path) -> Command {
    let mut command = Command::new(chosen(PTXAS).unwrap_or("ptxas".into()));
    command.arg(format!("-arch={architecture}")).arg(ptx);
    command
}
