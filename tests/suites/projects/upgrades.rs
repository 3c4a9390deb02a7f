//! `offhost upgrade-sdk` must bring a project up to date, and lose nothing of the user's.

use std::fs;

use crate::harness::Machine;

const HEADER: &str = "guest-sdk/c/offhost.h";

/// A machine with a new project `p`, and an untouched twin of it called `fresh`.
fn with_project(flags: &str) -> Machine {
    let machine = Machine::cpu();
    machine.ask(&format!("new p {flags}")).clean();
    machine.ask(&format!("new fresh {flags}")).clean();
    machine
}

/// Upgrades `p`, checks that its SDK is then that of a new project, and returns what was printed.
fn upgrade(machine: &Machine) -> String {
    let printed = machine.ask("upgrade-sdk p").clean().stdout;
    shell(machine, "diff -r p/offhost-sdk fresh/offhost-sdk");
    printed
}

fn shell(machine: &Machine, script: &str) {
    machine.finish(machine.command("sh").args(["-ec", script])).clean();
}

fn read(machine: &Machine, path: &str) -> String {
    fs::read_to_string(machine.path(path)).unwrap()
}

#[test]
fn an_unedited_copy_is_replaced_without_a_trace() {
    for flags in ["", "--c"] {
        let machine = with_project(flags);
        assert!(upgrade(&machine).contains("is up to date"));

        // Another version has other files, and its checksums match them.
        let other_version = format!(
            "cd p/offhost-sdk; echo old > {HEADER}; echo old > guest-sdk/retired.rs
            find guest-sdk -type f | xargs sha256sum > SHA256SUMS"
        );
        shell(&machine, &other_version);
        assert!(upgrade(&machine).starts_with("upgraded"));
        let entries = |project| fs::read_dir(machine.path(project)).unwrap().count();
        assert_eq!(entries("p"), entries("fresh"));
    }
}

#[test]
fn edits_are_named_and_kept() {
    let machine = with_project("");
    machine.write("p/src/main.rs", "my program");
    for backup in ["offhost-sdk.old", "offhost-sdk.old-2"] {
        machine.write(&format!("p/offhost-sdk/{HEADER}"), backup);
        machine.write("p/offhost-sdk/my notes", "my notes");
        let printed = upgrade(&machine);
        assert!(printed.contains(backup), "{printed}");
        assert!(printed.ends_with(&format!(":\n  {HEADER}\n  my notes\n")), "{printed}");
    }
    for backup in ["offhost-sdk.old", "offhost-sdk.old-2"] {
        assert_eq!(read(&machine, &format!("p/{backup}/{HEADER}")), backup);
        assert_eq!(read(&machine, &format!("p/{backup}/my notes")), "my notes");
    }
    assert_eq!(read(&machine, "p/src/main.rs"), "my program");
}

/// The projects of release 0.1 have no checksums.
#[test]
fn a_copy_without_checksums_is_kept_whole() {
    let machine = with_project("");
    shell(&machine, "cd p/offhost-sdk; rm -r SHA256SUMS guest-sdk/c; echo old > Cargo.toml");
    let printed = upgrade(&machine);
    assert!(printed.contains("offhost-sdk.old") && printed.contains("no checksums"), "{printed}");
    assert_eq!(read(&machine, "p/offhost-sdk.old/Cargo.toml"), "old\n");
}

#[test]
fn a_project_with_no_copy_of_its_own_is_refused() {
    let machine = with_project("--openmp");
    machine.ask("upgrade-sdk p").ended(125, &["there is no folder", "only need to be rebuilt"]);
    shell(&machine, "ln -s ../fresh p/offhost-sdk");
    machine.ask("upgrade-sdk p").ended(125, &["is a link"]);
}
