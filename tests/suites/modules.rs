//! Modules that are odd or wrong, and the cache of compiled ones.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use crate::harness::{Machine, Ran};

fn run_bytes(machine: &Machine, bytes: &[u8], flags: &[&str]) -> Ran {
    machine.write("m.wasm", bytes);
    let mut command = machine.offhost(&["run", "m.wasm"]);
    machine.finish(command.args(flags).env("XDG_CACHE_HOME", machine.path("cache")))
}

fn run(fields: &str, flags: &[&str]) -> Ran {
    run_bytes(&Machine::cpu(), &module(fields), flags)
}

fn module(fields: &str) -> Vec<u8> {
    wat::parse_str(format!("(module {fields})")).unwrap()
}

const START: &str = r#"(func (export "_start"))"#;

#[test]
fn what_is_no_module_is_refused() {
    let (machine, whole) = (Machine::cpu(), module(START));
    run_bytes(&machine, b"", &[]).ended(125, &["m.wasm: the file is empty"]);
    run_bytes(&machine, b"(module)", &[]).ended(125, &["not a binary WebAssembly module"]);
    run_bytes(&machine, b"\0asm\x0d\0\x01\0", &[]).ended(125, &["component"]);
    run_bytes(&machine, &whole[..whole.len() - 2], &[]).ended(125, &["not valid", "end-of-file"]);
    run(r#"(func (export "_start") i32.add)"#, &[]).ended(125, &["not valid", "type mismatch"]);
}

#[test]
fn a_module_must_fit_the_interface() {
    run("", &[]).ended(125, &["`_start`"]);
    run(&format!(r#"(import "env" "system" (func)) {START}"#), &[]).ended(125, &["env::system"]);
    run(&format!(r#"(import "offhost_v1" "queue_wait" (func)) {START}"#), &[])
        .ended(125, &["queue_wait"]);
    let memoryless = r#"(import "offhost_v1" "device_list" (func $list (param i64) (result i32)))
        (func (export "_start") (drop (call $list (i64.const 0))))"#;
    run(memoryless, &[]).ended(134, &["exports no `memory`"]);
}

#[test]
fn a_start_function_is_under_the_same_rules() {
    run(&format!("(func $f (loop br 0)) (start $f) {START}"), &["--timeout", "100ms"])
        .ended(124, &["timed out"]);
    run(&format!("(func $f unreachable) (start $f) {START}"), &[]).ended(134, &["unreachable"]);
}

#[test]
fn tables_and_further_memories_count_as_memory() {
    let limit = ["--memory", "1MiB"];
    run(&format!("(memory 8) (memory 8) {START}"), &limit).clean();
    run(&format!("(memory 8) (memory 9) {START}"), &limit).ended(125, &["--memory"]);
    run(&format!("(table 1000000 funcref) {START}"), &limit).ended(125, &["--memory"]);
}

#[test]
fn a_module_is_compiled_once_and_again_if_its_file_is_damaged() {
    let (machine, bytes) = (Machine::cpu(), module(START));
    let run_and_find = || {
        run_bytes(&machine, &bytes, &[]).clean();
        let files: Vec<_> =
            fs::read_dir(machine.path("cache/offhost/modules")).unwrap().flatten().collect();
        let [file] = &files[..] else { panic!("{files:?}") };
        (file.path(), file.metadata().unwrap().ino(), file.metadata().unwrap().len())
    };
    let (path, inode, size) = run_and_find();
    assert_eq!(run_and_find().1, inode);
    fs::write(path, "damaged").unwrap();
    assert_eq!(run_and_find().2, size);
}

#[test]
fn a_cache_that_others_can_write_is_not_used() {
    let machine = Machine::cpu();
    let folder = machine.path("cache/offhost/modules");
    fs::create_dir_all(&folder).unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    run_bytes(&machine, &module(START), &[]).ended(0, &["other users can write"]);
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
}
