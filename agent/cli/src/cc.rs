//! `offhost cc`, `offhost c++` and `offhost nvcc`.

use std::ffi::OsString;
use std::path::Path;

use clap::Args;
use offhost_openmp::{Language, ToolFailed};

use crate::exit::REFUSED;
use crate::{console, places};

#[derive(Args)]
#[command(
    disable_help_flag = true,
    after_help = "For C and C++, OpenMP is always on. `--cmake-toolchain` prints a toolchain file for CMake."
)]
pub struct Cc {
    /// Files, and the compiler's usual options, such as -O2, -c and -o FILE
    #[arg(allow_hyphen_values = true, trailing_var_arg = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: (),
}

impl Cc {
    /// Returns the exit status, which is clang's where the program is at fault.
    pub fn execute(self, language: Language) -> anyhow::Result<u8> {
        match offhost_openmp::drive(language, self.arguments, &places::for_openmp()) {
            Err(error) if error.is::<ToolFailed>() => Ok(1),
            Err(error) => {
                console::say_lines(format_args!("{error:#}"));
                Ok(REFUSED)
            }
            Ok(()) => Ok(0),
        }
    }
}

/// This process's command line. Started through a link named such as `offhost-cc`, it is that of
/// `offhost cc`.
pub fn command_line() -> Vec<OsString> {
    let mut words: Vec<_> = std::env::args_os().collect();
    let subcommand = match words.first().and_then(|path| Path::new(path).file_name()?.to_str()) {
        Some("offhost-cc") => "cc",
        Some("offhost-c++" | "offhost-cxx") => "c++",
        Some("offhost-nvcc") => "nvcc",
        _ => return words,
    };
    words.splice(..1, ["offhost", subcommand].map(OsString::from));
    words
}
