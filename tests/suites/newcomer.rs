//! What someone meets first: `doctor`, `new`, the first-guest page and the release archive.

use std::fs;
use std::net::TcpListener;

use crate::harness::{Machine, built, use_wasm_sysroot};

#[test]
fn the_commands_of_the_first_guest_page_work() {
    let (machine, page) =
        (Machine::cpu(), fs::read_to_string(built("../docs/first-guest.md")).unwrap());
    let commands: String = page.split("```").filter_map(|part| part.strip_prefix("sh\n")).collect();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let script = format!(
        "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{}",
        commands.replace("7411", &port)
    );

    let mut shell = machine.command("bash");
    let path = format!("{}:{}", built("release").display(), std::env::var("PATH").unwrap());
    shell.args(["-ec", &script]).env("PATH", path).env_remove("CARGO_TARGET_DIR");
    use_wasm_sysroot(&mut shell);
    let ran = machine.finish(&mut shell).ended(0, &[]);
    for printed in [
        "sum 100000000 on cpu",
        "\"bytes_to_device\": 8000",
        "test saxpy_scales_and_adds ... ok",
        "sum 250000 on cpu",
        "sum 100000000\n",
        "1 4 9 16\n",
    ] {
        assert!(ran.stdout.contains(printed), "{printed} is not in {}", ran.stdout);
    }
}

#[test]
fn new_refuses_a_bad_name_and_overwrites_nothing() {
    let machine = Machine::cpu();
    let new = |name| machine.finish(&mut machine.offhost(&["new", name, "--openmp"]));
    new("größe").ended(125, &["is not a valid name"]);
    new("my work/first").clean();
    machine.write("my work/first/main.c", "mine");
    new("my work/first").ended(125, &["already holds files"]);
    assert_eq!(fs::read(machine.path("my work/first/main.c")).unwrap(), b"mine");
}

#[test]
fn doctor_gives_a_command_for_what_is_missing() {
    let machine = Machine::cuda("");
    let whole = machine.finish(&mut machine.offhost(&["doctor"])).clean().stdout;
    for subject in ["NVIDIA GPUs: cuda:0", "building OpenMP", "building C", "kernels for AMD"] {
        assert!(whole.contains(&format!("ok       {subject}")), "{whole}");
    }
    let bare = machine.finish(machine.offhost(&["doctor"]).env("PATH", "/nowhere")).clean().stdout;
    for command in ["offhost setup", "rustup", "wasi-libc", "build-essential"] {
        assert!(bare.contains(command), "{bare}");
    }
}

#[test]
fn the_release_archive_runs_its_examples() {
    let machine = Machine::cpu();
    let archive = machine.finish(&mut machine.command(built("../tools/dist"))).clean().stdout;
    let mut unpack = machine.command("tar");
    machine
        .finish(unpack.args(["--strip-components=1", "-xf"]).arg(built("..").join(archive.trim())))
        .clean();
    let mut run = machine.command(machine.path("bin/offhost"));
    assert_eq!(
        machine.finish(run.args(["run", "examples/jacobi/jacobi.wasm"])).clean().value("centre"),
        25.0
    );
    let manifest = fs::read_to_string(machine.path("examples/jacobi/offhost.toml")).unwrap();
    assert!(manifest.contains("module = \"jacobi.wasm\"") && machine.path("LICENSE-MIT").exists());
}
