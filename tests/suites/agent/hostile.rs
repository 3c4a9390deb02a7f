//! Guests, kernels and device processes that misbehave under a live agent, each beside a good run.
//! Every target is a file or a process of the test's own.

use std::fs;

use libc::{EACCES, ENOSYS};
use serde_json::json;

use super::Agent;
use super::arena::{Arena, Canary, LIMITS};

/// The number that a probe leaves.
#[track_caller]
fn probe(arena: &Arena, arguments: &str) -> i32 {
    let run = arena.expect("bad", arguments, "exited", "\"exit_code\":0");
    run["stdout"].as_str().unwrap().trim().parse().unwrap()
}

#[test]
fn guests_that_run_on_or_overflow_are_ended() {
    let arena = Arena::new();
    arena.expect("endless", "spin", "timed_out", "limits.timeout");
    arena.expect("endless", "sleep", "timed_out", "limits.timeout");
    arena.expect("bad", "recurse", "trapped", "call stack exhausted");
    arena.expect("bad", "flood", "failed", "limits.log");
    arena.expect("bad", "fill 0", "failed", "limits.output");
    arena.expect("bad", "fill-many", "failed", "limits.output");
    arena.expect("bad", "create-many", "failed", "over 10000 files");
    arena.expect("bad", "hoard 100", "trapped", "limits.memory");
}

#[test]
fn guests_that_hoard_meet_a_stated_limit() {
    let arena = Arena::new();
    for (what, refusal) in [
        ("mappings", "limits.device_memory"),
        ("allocations", "limits.device_memory"),
        ("events", "may have 65536 events"),
        ("queues", "may have 255 queues"),
        ("programs", "may have 256 programs"),
    ] {
        arena.expect("bad", &format!("take-all {what}"), "exited", refusal);
    }
    arena.expect("bad", "take-all associations", "failed", "limits.memory");
    arena.expect("bad", "open-many", "exited", "descriptors");
    arena.expect("endless", "take-all processes", "timed_out", "is open already");
}

#[test]
fn no_call_gets_a_job_past_its_output_limit() {
    let arena = Arena::new();
    for attempt in ["fill-around-a-request", "stretch-hidden", "leap-hidden", "rename-often"] {
        arena.expect("bad", attempt, "failed", "limits.output");
    }
    arena.expect("bad", "size-and-fill 900", "exited", "\"exit_code\":0");
}

#[test]
fn a_removed_file_counts_against_a_service_for_as_long_as_it_is_open() {
    let agent = Agent::start("--allow-dir shared");
    let manifest = "kind = 'service'\narguments = ['serve']\nfolders = ['SHARED::/shared']";
    agent.deploy("service", "trouble", &format!("{manifest}\n{LIMITS}")).clean();
    agent.machine.write("shared/large", vec![0; 700 << 10]);
    let status = |arguments| agent.call("service", arguments)["status"].take();
    assert_eq!(["copy /shared/large /shared/copy"; 3].map(status), ["exited"; 3]);
    assert_eq!(["append-hidden"; 4].map(status), ["exited", "exited", "exited", "failed"]);
}

fn native_code_stays_in_its_jail(way: &str) {
    let arena = Arena::new();
    arena.expect("bad", &format!("{way} crash -"), "exited", "segmentation fault");
    arena.expect("endless", &format!("{way} spin -"), "timed_out", "limits.timeout");
    arena.expect("endless", &format!("{way} freeze -"), "timed_out", "limits.timeout");
    arena.expect("bad", &format!("{way} flood x"), "failed", "limits.log");

    let stacks = 16 * std::thread::available_parallelism().unwrap().get() as i32;
    assert!((1..1024 + stacks).contains(&probe(&arena, &format!("{way} exhaust_memory -"))));
    assert!((200..2048).contains(&probe(&arena, &format!("{way} exhaust_threads -"))));
    assert_eq!(probe(&arena, &format!("{way} exhaust_processes -")), 0);

    let mut canary = Canary::start();
    let (process, file) = (canary.id(), arena.0.machine.path("canary"));
    fs::write(&file, "alive").unwrap();
    for (attempt, error) in [
        (format!("read_file {}", file.display()), EACCES),
        (format!("write_file {}", file.display()), EACCES),
        (format!("read_file /proc/{process}/environ"), EACCES),
        ("make_socket -".to_owned(), ENOSYS),
        (format!("signal_process {process}"), ENOSYS),
        (format!("trace_process {process}"), ENOSYS),
        (format!("read_process {process}"), ENOSYS),
    ] {
        assert_eq!(probe(&arena, &format!("{way} {attempt}")), error, "{attempt}");
    }
    assert!(canary.is_alive() && fs::read(file).unwrap() == b"alive");
}

#[test]
fn kernels_stay_in_their_jail() {
    native_code_stays_in_its_jail("native");
}

#[test]
fn constructors_stay_in_their_jail() {
    native_code_stays_in_its_jail("constructor");
}

#[test]
fn a_device_process_that_lies_or_dies_costs_only_its_run() {
    let arena = Arena::new();
    arena.expect("bad", "die-in-copy", "exited", "was lost");
    for seed in 0..4 {
        let arguments = format!("native scribble {seed}");
        let run = arena.beside_a_good_run(|agent| agent.call("bad", &arguments));
        // Its own result is noise, if it gets one.
        assert!(run["status"] == "exited" && run["stdout"] != "0\n", "{run}");
    }
}

#[test]
fn a_later_run_never_sees_an_earlier_runs_bytes() {
    let arena = Arena::new();
    (0..5).for_each(|_| assert_eq!(arena.0.call("bad", "snoop")["stdout"], "0\n"));
}

/// Cranelift needs memory for each local in each block.
#[test]
fn a_module_that_is_huge_to_compile_is_refused() {
    const COUNT: usize = 49_000;
    let reads: String = (0..COUNT).map(|local| format!("(drop (local.get {local}))")).collect();
    let blocks = "(block (br_if 0 (global.get 0)))".repeat(COUNT);
    let locals = " i32".repeat(COUNT);
    let function = format!("(func (export \"_start\") (local{locals}) {blocks} {reads})");
    let module = wat::parse_str(format!("(module (global (mut i32) (i32.const 0)) {function})"));
    Arena::new().beside_a_good_run(|agent| {
        let module = agent.upload(&module.unwrap());
        let answer = agent.send("PUT /v1/deployments/bomb", json!({"module": module}));
        let text = answer.text();
        assert!(answer.status == 422 && text.contains("compile"), "{} {text}", answer.status);
    });
}
