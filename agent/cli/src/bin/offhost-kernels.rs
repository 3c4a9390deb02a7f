//! `offhost kernels` as one word.

#[path = "../forward.rs"]
mod forward;

fn main() -> std::process::ExitCode {
    forward::to_offhost("kernels")
}
