//! All that the one-word compilers do. They are small programs, as `cargo install` makes no links.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// Becomes the `offhost` that lies beside this program.
pub fn to_offhost(subcommand: &str) -> ExitCode {
    let offhost = env::current_exe().unwrap_or_default().with_file_name("offhost");
    let error = Command::new(&offhost).arg(subcommand).args(env::args_os().skip(1)).exec();
    eprintln!("offhost: cannot run {offhost:?}, which must lie beside this program: {error}");
    // As a shell does for a command that it cannot find.
    ExitCode::from(127)
}
