//! What becomes of the work that a guest has posted and not waited for.

use std::io::Read;

use rustix::process::{Pid, Signal, kill_process};

use crate::agent::Agent;
use crate::harness::Machine;

const FAULT: &str = "was lost in kernel `write_wildly`";

/// What the kernel `chatter` prints.
fn chatter() -> String {
    (0..2048).map(|line| format!("{line:063}\n")).collect()
}

#[test]
fn a_fault_that_the_guest_never_saw_fails_the_run() {
    for machine in Machine::each() {
        for ending in ["exit", "drop", "drop-and-exit"] {
            let ran = machine.run("trouble", &format!("-- post write_wildly {ending}"));
            let ran = ran.ended(125, &[FAULT]);
            assert!(ran.report["status"] == "failed" && ran.report["exit_code"].is_null());
            assert!(ran.report["message"].as_str().unwrap().contains(FAULT));
            assert_eq!(ran.stderr.matches(FAULT).count(), 1);
        }
    }
}

#[test]
fn a_service_cannot_reply_over_a_fault() {
    let agent = Agent::start("");
    agent.deploy("service", "trouble", "kind = 'service'\narguments = ['serve']").clean();
    let run = agent.call("service", "reply-over-a-crash");
    assert!(run["exit_code"].is_null() && run["stdout"] == "", "{run}");
    assert!(run["notes"].to_string().contains(FAULT), "{run}");
}

#[test]
fn an_exit_waits_for_a_kernel_and_all_its_output() {
    for ending in ["exit", "drop"] {
        let ran = Machine::cpu().run("trouble", &format!("--no-findings -- post chatter {ending}"));
        assert!(ran.clean().stdout == chatter(), "{ending}");
    }
    let ran = Machine::cpu().run("trouble", "-- post chatter print").clean();
    assert!(ran.stdout == chatter() + "after\n");
}

#[test]
fn the_deadline_still_ends_that_wait() {
    for machine in Machine::each() {
        let ran = machine.run("trouble", "--timeout 2s -- post spin exit");
        assert_eq!(ran.ended(124, &["kernel `spin`"]).report["status"], "timed_out");
    }
}

#[test]
fn a_kernel_prints_while_its_guest_sleeps() {
    let machine = Machine::cpu();
    let mut child =
        machine.prepare("trouble", "--timeout 60s -- post chatter sleep").spawn().unwrap();
    let mut printed = vec![0; chatter().len()];
    child.stdout.as_mut().unwrap().read_exact(&mut printed).unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    machine.collect(child).ended(143, &["cancelled"]);
    assert!(printed == chatter().as_bytes());
}

#[test]
fn a_driver_that_refuses_an_unload_loses_the_device() {
    let ran = Machine::cuda("fail cuModuleUnload 1").run("saxpy", "");
    ran.ended(125, &["was lost", "refuses to unload an image"]);
}
