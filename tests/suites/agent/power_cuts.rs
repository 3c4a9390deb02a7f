//! What is acknowledged for later is on disk first. The agent's system calls show that.

use std::fs;

use serde_json::json;

use super::services::SERVICE;
use super::{Agent, serve_command_under};
use crate::harness::{Machine, eventually};

const TRACER: [&str; 7] = [
    "strace",
    "-Dfy",
    "-s40",
    "-ocalls",
    "--seccomp-bpf",
    "-qq",
    "-etrace=write,writev,pwrite64,fsync,fdatasync",
];
const COMMIT: [[&str; 2]; 2] = [["pwrite64", "offhost.db-wal>"], ["fdatasync", "offhost.db-wal>"]];

fn traced(flags: &str) -> Agent {
    let machine = Machine::cpu();
    let command = serve_command_under(&TRACER, &machine, flags);
    Agent::with_command(machine, command)
}

/// The calls from the start of `request` until the agent began to answer it with `status`.
fn calls_before_answer(agent: &Agent, status: u16, request: impl FnOnce()) -> Vec<String> {
    let read = || fs::read_to_string(agent.machine.path("calls")).unwrap();
    let (start, answer) = (read().len(), format!("HTTP/1.1 {status}"));
    request();
    eventually(|| read()[start..].contains(&answer));
    read()[start..].lines().take_while(|line| !line.contains(&answer)).map(str::to_owned).collect()
}

/// Each step is the name of a call, and the end of its file's path.
#[track_caller]
fn assert_in_order(calls: &[String], steps: &[[&str; 2]]) {
    let mut rest = calls.iter();
    for step in steps {
        let is_made = rest.any(|call| step.iter().all(|part| call.contains(part)));
        assert!(is_made, "no {step:?} in its place in\n{}", calls.join("\n"));
    }
}

#[test]
fn a_detached_run_and_its_inputs_are_synced_before_it_is_acknowledged() {
    let agent = traced("");
    agent.deploy("job", "trouble", "").clean();
    let invocation = json!({"stdin": {"text": "a"}, "inputs": {"data": {"text": "b"}}});
    let calls = calls_before_answer(&agent, 202, || {
        agent.send("POST /v1/deployments/job/runs", invocation).ok();
    });
    for file in ["/1/stdin>", "/1/in/data>"] {
        let files = [["write", file], ["fsync", file], ["fsync", "/runs/1>"], ["fsync", "/runs>"]];
        assert_in_order(&calls, &[&files[..], &COMMIT].concat());
    }
}

#[test]
fn a_jobs_files_are_synced_before_it_reads_as_finished() {
    let agent = traced("");
    agent.deploy("job", "trouble", "").clean();
    let calls = calls_before_answer(&agent, 200, || drop(agent.call("job", "write result")));
    for file in ["/out/result>", "/1/report.json>"] {
        let files = [["write", file], ["fsync", file], ["fsync", "/runs/1>"], ["fsync", "/runs>"]];
        assert_in_order(&calls, &[&files[..], &COMMIT].concat());
    }
}

#[test]
fn a_services_reply_waits_for_no_sync() {
    let agent = traced("");
    agent.deploy("service", "trouble", SERVICE).clean();
    agent.call("service", "count");
    let calls = calls_before_answer(&agent, 200, || drop(agent.call("service", "count")));
    assert_in_order(&calls, &COMMIT[..1]);
    assert!(!calls.iter().any(|call| call.contains("sync(")), "{calls:#?}");
}

#[test]
fn the_admins_token_is_synced_with_its_folder() {
    let machine = Machine::cpu();
    let mut command = serve_command_under(&TRACER, &machine, "--token-file new/token");
    command.env_remove("OFFHOST_TOKEN");
    let agent = Agent::with_command(machine, command);
    let calls = fs::read_to_string(agent.machine.path("calls")).unwrap();
    let calls: Vec<_> = calls.lines().map(str::to_owned).collect();
    assert_in_order(&calls, &[["write", "/new/"], ["fsync", "/new/"], ["fsync", "/new>"]]);
}

#[test]
fn after_a_boot_no_number_is_used_again_though_its_row_was_lost() {
    let mut agent = Agent::start("");
    agent.deploy("service", "trouble", SERVICE).clean();
    let last = (0..5).map(|_| agent.call("service", "count")["id"].as_u64()).max().unwrap();
    agent.kill_and_edit("DELETE FROM runs WHERE id > 1; UPDATE sqlite_sequence SET seq = 1");

    agent.machine.write("boot_id", "another");
    let boot = r#"mount --bind boot_id /proc/sys/kernel/random/boot_id && exec "$@""#;
    let wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", boot, "sh"];
    agent.restart_with(serve_command_under(&wrapper, &agent.machine, ""));
    assert!(agent.call("service", "count")["id"].as_u64() > last);
}
