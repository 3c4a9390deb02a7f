//! Folders that must not be granted, by `serve` or by `run`.

use std::fs;
use std::os::unix::fs::symlink;

use super::serve_command;
use crate::harness::Machine;

#[test]
fn serve_allows_no_folder_over_its_secrets() {
    let machine = Machine::cpu();
    ["keys", "tokens"].iter().for_each(|folder| fs::create_dir(machine.path(folder)).unwrap());
    machine.write("keys/key.pem", "");
    symlink("keys", machine.path("link")).unwrap();
    let usual = machine.state_home.path().display();
    for (flags, what) in [
        ("--allow-dir .:ro".into(), "overlaps the agent's state"),
        (format!("--allow-dir {usual}:ro"), "offhost's state and token"),
        ("--allow-dir tokens:ro --token-file tokens/admin".into(), "the admin's token"),
        ("--allow-dir link:ro --tls-certificate a --tls-key keys/key.pem".into(), "the TLS key"),
        ("--allow-dir /proc:ro".into(), "the memory and environment of processes"),
    ] {
        machine
            .finish(serve_command(&machine, &flags).env_remove("OFFHOST_TOKEN"))
            .ended(125, &[what]);
    }
}

#[test]
fn run_grants_neither_the_token_nor_a_change_to_the_cache() {
    let machine = Machine::cpu();
    // Neither place exists yet, but an agent may make them while the guest runs.
    fs::create_dir(machine.path("home")).unwrap();
    let run = |variable, folder, grant| {
        let mut command = machine.prepare("trouble", &format!("--dir {grant} -- exit 0"));
        machine.finish(command.env(variable, machine.path(folder)))
    };
    run("XDG_STATE_HOME", "home/.local/state", "home::/home:ro").ended(125, &["could read"]);
    run("XDG_CACHE_HOME", "home/.cache", "home").ended(125, &["could change", "native code"]);
    run("XDG_CACHE_HOME", "home/.cache", "home::/home:ro").clean();
}
