//! A guest as the Linux process that its program expects to be.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use crate::harness::{Machine, start};

const STACK_FLAG: &str = "-Wl,-z,stack-size=BYTES";

#[test]
fn a_pointer_outside_its_section_is_translated_and_a_partial_update_is_reported() {
    let ran = Machine::with_program("pointers.c").ask("run a.out");
    let finding = "`whole[0:5]` (pointers.c:60) overlaps a mapping only partly";
    assert_eq!(ran.ended(0, &[finding]).stdout, "0\n");
}

#[test]
fn a_null_pointer_ends_the_program_and_is_named() {
    let machine = Machine::with_program("crashes.c");
    for (way, cause) in [
        ("store 8", "null pointer, at address 0x8\noffhost:   in main"),
        ("load 65535", "null pointer, at address 0xffff"),
        ("copy", "null pointer, at address"),
        ("fill", "null pointer, at address"),
        ("call", "null function pointer"),
        ("write", "gave WASI a null pointer"),
    ] {
        assert_eq!(machine.ask(&format!("run a.out -- {way}")).ended(134, &[cause]).stdout, "");
    }
    // A copy of this size would be shared among threads, where no handler could save offhost.
    assert_eq!(machine.ask("run a.out -- download 6000000").clean().stdout, "-1\n");
}

#[test]
fn a_stack_overflow_says_how_to_get_more() {
    let machine = Machine::with_program("crashes.c");
    for (way, number) in [("recurse", 520_000), ("recurse-with-array", 8000), ("array", 8_000_000)]
    {
        let run = |number| machine.ask(&format!("run a.out --memory 1GiB -- {way} {number}"));
        assert_eq!(run(number).clean().stdout, format!("{number}\n"));
        run(100 * number).ended(134, &["stack overflow", STACK_FLAG]);
    }
    // This one reaches into the null guard, and no further.
    machine.ask("run a.out -- array 8400000").ended(134, &["stack of 8.0 MiB", STACK_FLAG]);
    machine.ask("run a.out --memory 64MiB -- recurse 5000000").ended(134, &["a larger --memory"]);
}

#[test]
fn a_failure_after_a_path_outside_the_grants_names_the_grant() {
    let machine = Machine::with_program("crashes.c");
    fs::create_dir(machine.path("work")).unwrap();
    let open = |flags, path| machine.ask(&format!("run a.out {flags} -- open {path}"));
    open("", "deck.in").ended(134, &["`deck.in`", "--dir .::/ grants it"]);
    open("--dir work", "/data/deck.in").ended(134, &["--dir /data grants it"]);
    open("--dir work::/", "../data/deck.in").ended(134, &["--dir ../data::/data grants it"]);
    assert!(!open("--dir work::/", "deck.in").ended(134, &["null"]).stderr.contains("--dir"));
}

#[test]
fn devices_copied_descriptors_mapped_files_and_nested_grants_work() {
    let machine = Machine::with_program("descriptors.c");
    for folder in ["work/hidden", "work/real/inner", "other"] {
        fs::create_dir_all(machine.path(folder)).unwrap();
    }
    machine.write("other/far", "");
    symlink("real/inner", machine.path("work/link")).unwrap();
    symlink("../real", machine.path("work/escape")).unwrap();
    let nested = "--dir other::/hidden --dir other::/deep/one:ro --dir other::/deep/two";
    for flags in [format!("--dir work::/ {nested}"), format!("{nested} --dir work::/")] {
        assert_eq!(machine.ask(&format!("run a.out {flags}")).clean().stdout, "done\n");
        let mapped = fs::read(machine.path("work/mapped")).unwrap();
        let written: Vec<_> = mapped.iter().copied().filter(|&byte| byte != 0).collect();
        assert_eq!((mapped.len(), &*written), ((2 << 20) + 100, &b"bcOldkz"[..]));
    }
}

#[test]
fn cpu_time_leaves_out_sleep_and_counts_kernels() {
    let machine = Machine::with_program("usage.c");
    machine.ask("run a.out -- time").clean();
}

#[test]
fn untouched_memory_is_not_resident() {
    let machine = Machine::with_program("usage.c");
    let mut run = machine.typed("run a.out --memory 4GiB --device-memory 4GiB -- memory");
    let child = start(run.stdin(Stdio::piped()));
    let threads = fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().flatten();
    let children: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    assert_ne!(children, "");
    for process in children.split_whitespace().chain([&*child.id().to_string()]) {
        let sizes = fs::read_to_string(format!("/proc/{process}/statm")).unwrap();
        let resident_pages: u64 = sizes.split(' ').nth(1).unwrap().parse().unwrap();
        assert!(resident_pages * 4096 < 256 << 20, "{sizes}");
    }
    machine.collect(child).clean();
}
