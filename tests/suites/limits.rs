//! What a guest is granted, and how it is stopped.

use std::io::Write;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{Machine, eventually, guest, start};

#[test]
fn a_guest_gets_its_arguments_variables_and_input_and_no_more() {
    let machine = Machine::cpu();
    let mut command = machine.offhost(&["run", "--env", "A=b=c"]);
    command.arg(guest("trouble")).args(["--", "echo", "--timeout", "é x"]).stdin(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"typed").unwrap();
    let expected = r#"["trouble.wasm", "echo", "--timeout", "é x"] [("A", "b=c")] "typed""#;
    assert_eq!(machine.collect(child).clean().stdout.trim_end(), expected);
}

#[test]
fn folders_are_granted_one_by_one() {
    let machine = Machine::cpu();
    std::fs::create_dir(machine.path("granted")).unwrap();
    machine.write("secret", "canary");
    machine.write("granted/file", "text");
    std::os::unix::fs::symlink(machine.path("secret"), machine.path("granted/link")).unwrap();

    assert_eq!(
        machine.run("trouble", "--dir granted::/g:ro -- read /g/file").clean().stdout,
        "text"
    );
    for refused in
        ["read secret", "read /g/../secret", "read /g/link", "write /g/file", "write /g/new"]
    {
        let ran = machine.run("trouble", &format!("--dir granted::/g:ro -- {refused}"));
        assert_eq!(ran.ended(1, &["Error"]).stdout, "");
    }
    machine.run("trouble", "-- read secret").ended(1, &["no folder is granted; --dir"]);
    machine.run("trouble", "--dir granted::/g -- write /g/new").clean();
    assert_eq!(std::fs::read(machine.path("granted/new")).unwrap(), b"written");
}

#[test]
fn the_exit_status_is_the_guests() {
    for (given, status) in [(0, 0), (3, 3), (200, 200), (-1, 255)] {
        let ran = Machine::cpu().run("trouble", &format!("-- exit {given}")).ended(status, &[]);
        assert!(
            ran.report["status"] == "exited"
                && ran.report["exit_code"] == status
                && ran.stderr.is_empty()
        );
    }
}

#[test]
fn a_trap_is_explained() {
    let ran = Machine::cpu().run("trouble", "-- panic").ended(134, &["on purpose", "in trouble::"]);
    assert!(ran.report["status"] == "trapped" && ran.report["exit_code"].is_null());
    Machine::cpu().run("trouble", "-- recurse").ended(134, &["call stack exhausted"]);
}

#[test]
fn the_deadline_ends_a_guest_whatever_it_does() {
    let machine = Machine::cpu();
    for activity in ["spin", "sleep", "echo", "flood"] {
        let mut command = machine.prepare("trouble", &format!("--timeout 300ms -- {activity}"));
        // Nothing is typed, and nothing that it prints is read.
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        eventually(|| child.try_wait().unwrap().is_some());
        let report = machine.collect(child).ended(124, &["--timeout"]).report;
        // A worker that had to be killed would leave a warning.
        assert!(report["status"] == "timed_out" && report["warnings"][0].is_null(), "{report}");
    }
}

#[test]
fn a_signal_cancels_the_run_and_leaves_its_report() {
    let machine = Machine::cpu();
    for (activity, signal) in
        [("spin", Signal::INT), ("sleep", Signal::TERM), ("endless-kernel wait", Signal::INT)]
    {
        let child = start(&mut machine.prepare("trouble", &format!("-- {activity}")));
        kill_process(Pid::from_child(&child), signal).unwrap();
        let ran = machine.collect(child).ended(128 + signal.as_raw(), &["cancelled"]);
        assert_eq!(ran.report["status"], "cancelled");
    }
}

#[test]
fn memory_is_limited_and_the_flag_is_named() {
    let machine = Machine::cpu();
    let peak =
        machine.run("trouble", "--memory 64MiB -- hoard 50").clean().report["peak_memory_bytes"]
            .as_u64();
    assert!((50 << 20..64 << 20).contains(&peak.unwrap()));
    machine
        .run("trouble", "--memory 64MiB -- hoard 70")
        .ended(134, &["limit of 64.0 MiB; --memory"]);
    machine.run("trouble", "--memory 1KiB -- exit 0").ended(125, &["--memory"]);
}

#[test]
fn what_offhost_keeps_for_a_guest_counts_against_its_memory() {
    for what in ["mappings", "associations"] {
        let ran = Machine::cpu().run("trouble", &format!("--memory 8MiB -- take-all {what}"));
        let ran = ran.ended(125, &["limit of 8.0 MiB; --memory sets it"]);
        assert_eq!(ran.report["status"], "failed");
    }
}

#[test]
fn a_large_read_or_write_needs_no_memory_beyond_its_buffer() {
    let machine = Machine::cpu();
    let bytes = b"a period of 23 bytes...".repeat((140 << 20) / 23);
    machine.write("large", &bytes);
    machine.run("trouble", "--memory 150MiB --dir . -- copy large copy").clean();
    assert!(std::fs::read(machine.path("copy")).unwrap() == bytes);
}

#[test]
fn a_trace_gives_way_to_a_tight_limit_and_says_so() {
    let machine = Machine::cpu();
    machine.write("gate", "");
    let rest = "--memory 8MiB --trace trace.json --dir . -- count-after gate 100000";
    let ran = machine.run("trouble", rest).ended(0, &["incomplete for lack of memory; --memory"]);
    assert_eq!(ran.stdout, "started\n100000\n");
    assert!(
        !std::fs::read_to_string(machine.path("trace.json"))
            .unwrap()
            .contains("\"dropped_events\":0")
    );
}

#[test]
fn a_leak_is_reported_and_its_name_stays_text() {
    let ran = Machine::cpu()
        .run("trouble", "-- leak \x1b[2Jx")
        .ended(0, &["`\\u{1b}[2Jx` (tests/guests/trouble/"]);
    assert!(!ran.stderr.contains('\x1b'));
    let (finding, mapping) = (&ran.report["findings"][0], &ran.report["mappings"][2]);
    assert!(
        finding["kind"] == "leaked_mapping" && finding["count"] == 3 && finding["bytes"] == 300
    );
    assert!(
        mapping["name"] == "\x1b[2Jx" && mapping["dynamic_count"] == 1 && mapping["bytes"] == 100
    );
}
