//! `offhost c++` as one word. Cargo cannot make a program whose name has a `+`, so `offhost-c++` is
//! a link.

#[path = "../forward.rs"]
mod forward;

fn main() -> std::process::ExitCode {
    forward::to_offhost("c++")
}
