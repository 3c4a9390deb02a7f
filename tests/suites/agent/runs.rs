//! Jobs, as the client shows them.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{ADMIN, Agent};
use crate::harness::{eventually, start};

#[test]
fn invoke_passes_arguments_input_output_and_status_through() {
    let agent = Agent::start("");
    agent.deploy("echo", "trouble", "arguments = ['echo']\nenvironment = { A = 'b' }").clean();
    for typed in ["typed".to_owned(), "long".repeat(200_000)] {
        let mut child =
            agent.command(ADMIN, "invoke echo -- é --json").stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
        let expected =
            format!("[\"echo\", \"echo\", \"é\", \"--json\"] [(\"A\", \"b\")] {typed:?}\n");
        assert!(agent.machine.collect(child).clean().stdout == expected);
    }

    agent.deploy("job", "trouble", "limits.timeout = '1s'\nlimits.memory = '32MiB'").clean();
    let ran = agent.cli("invoke job --report report.json -- exit 3").ended(3, &[]);
    assert!(ran.report["exit_code"] == 3 && ran.stderr.is_empty());
    agent.cli("invoke job -- panic").ended(134, &["on purpose", "offhost:   in trouble::"]);
    agent.cli("invoke job -- spin").ended(124, &["after 1s; limits.timeout"]);
    agent.cli("invoke job -- hoard 40").ended(134, &["limits.memory"]);
    agent.cli("invoke job -- allocate 513").ended(1, &["limits.device_memory"]);
    agent.cli("invoke job -- crash-and-recover").ended(0, &["kernel `write_wildly`"]);
    assert_eq!(agent.cli("invoke job --json -- devices").json()["stdout"], "cpu 536870912\n");
}

#[test]
fn an_answer_gives_output_that_is_not_text_exactly() {
    let agent = Agent::start("");
    agent.deploy("job", "trouble", "arguments = ['read', '/in/data']").clean();
    let read = |content| {
        let invocation = json!({"inputs": {"data": content}});
        agent.send("POST /v1/deployments/job/runs?wait=true", invocation).ok()
    };
    assert_eq!(read(json!({"base64": "/wD+"}))["stdout_base64"], "/wD+");
    assert!(read(json!({"text": "é"})).get("stdout_base64").is_none());
}

#[test]
fn a_silent_pipe_is_read_to_its_end_unless_no_stdin_is_wanted() {
    let agent = Agent::start("");
    agent.deploy("job", "trouble", "arguments = ['echo']").clean();
    let mut child = agent.command(ADMIN, "invoke job").stdin(Stdio::piped()).spawn().unwrap();
    let mut notice = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut notice).unwrap();
    assert!(notice.contains("--no-stdin"), "{notice}");
    child.stdin.take().unwrap().write_all(b"late").unwrap();
    assert!(agent.machine.collect(child).clean().stdout.ends_with("\"late\"\n"));

    let mut child = agent.command(ADMIN, "invoke job -n").stdin(Stdio::piped()).spawn().unwrap();
    let _open = child.stdin.take();
    assert!(agent.machine.collect(child).clean().stdout.ends_with("\"\"\n"));
}

#[test]
fn cancel_ends_a_run_whatever_it_does() {
    let agent = Agent::start("--max-runs 1");
    agent.deploy("job", "trouble", "").clean();
    for activity in ["spin", "sleep", "endless-kernel wait", "endless-kernel go-on"] {
        let (running, queued) = (agent.detach("job", activity), agent.detach("job", "exit 0"));
        agent.await_start(running);
        let follower = agent.command(ADMIN, &format!("logs {running} --follow")).spawn().unwrap();
        assert_eq!(agent.cli("runs --status queued --json").clean().json()[0]["id"], queued);
        for id in [queued, running] {
            assert_eq!(
                agent.cli(&format!("cancel {id}")).clean().stdout,
                format!("run {id}: cancelled\n")
            );
        }
        assert!(agent.run(queued)["started_at"].is_null());
        assert_eq!(agent.machine.collect(follower).clean().stdout, "started\n");
    }
    let done = agent.call("job", "exit 0")["id"].clone();
    assert_eq!(agent.cli(&format!("cancel {done} --json")).clean().json()["status"], "exited");
    agent.cli("cancel 999").ended(125, &["no run 999"]);
}

#[test]
fn a_signal_to_the_client_cancels_its_run() {
    let agent = Agent::start("");
    agent.deploy("job", "trouble", "").clean();
    let child = start(&mut agent.command(ADMIN, "invoke job -- sleep"));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    agent.machine.collect(child).ended(130, &["cancelled"]);
    assert_eq!(agent.cli("logs job").clean().stdout, "started\n");
    assert_eq!(
        agent.cli("logs job --json").clean().json(),
        json!({"stream": "stdout", "next": 12, "text": "started\n"})
    );
}

#[test]
fn a_log_ends_its_run_at_the_limit() {
    let agent = Agent::start("");
    agent.deploy("job", "trouble", "limits.log = '100KiB'").clean();
    for activity in ["flood", "native flood x"] {
        let ran = agent
            .cli(&format!("invoke job -- {activity}"))
            .ended(125, &["over 100.0 KiB; limits.log"]);
        assert!((30 << 10..=100 << 10).contains(&ran.stdout.len()));
    }
}

#[test]
fn a_worker_and_a_device_process_are_warm_and_are_used_once() {
    let agent = Agent::start("--warm 1");
    agent.deploy("job", "trouble", "").clean();
    let is_warm = || {
        agent.get("/v1/devices").ok()["items"][0]["warm_processes"] == 1
            && ["worker", "device"].map(|role| agent.children(role).len()) == [1, 1]
    };
    eventually(is_warm);
    let [worker, device] = ["worker", "device"].map(|role| agent.children(role).remove(0));
    assert_eq!(agent.call("job", "native own_number -")["stdout"], format!("{}\n", device.id));
    eventually(|| worker.has_ended() && device.has_ended() && is_warm());
}

#[test]
fn every_shell_gets_completions() {
    let agent = Agent::start("");
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            agent.cli(&format!("completions {shell}")).clean().stdout.contains("idempotency-key")
        );
    }
}
