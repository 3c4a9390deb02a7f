//! What a CPU kernel can and cannot do. Every target is a file or process of the test's own.

use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{EACCES, ENOMEM, ENOSYS};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};

use crate::harness::children::children_of;
use crate::harness::{Machine, eventually, start};

fn probe(machine: &Machine, flags: &str, kernel: &str, text: &str) -> i32 {
    machine
        .run("trouble", &format!("{flags} -- native {kernel} {text}"))
        .clean()
        .stdout
        .trim()
        .parse()
        .unwrap()
}

#[test]
fn files_are_out_of_reach_even_where_the_guest_has_them() {
    let machine = Machine::cpu();
    machine.write("canary", "alive");
    let [canary, new] = ["canary", "new"].map(|name| machine.path(name).display().to_string());
    assert_eq!(probe(&machine, "--dir .", "read_file", &canary), EACCES);
    assert_eq!(probe(&machine, "--dir .", "write_file", &canary), EACCES);
    assert_eq!(probe(&machine, "--dir .", "write_file", &new), EACCES);
    assert_eq!(probe(&machine, "--dir .", "truncate_file", &canary), ENOSYS);
    assert_eq!(probe(&machine, "--dir .", "remove_file", &canary), ENOSYS);
    assert_eq!(std::fs::read(canary).unwrap(), b"alive");
}

#[test]
fn there_are_no_sockets_and_no_other_processes() {
    let (machine, test) = (Machine::cpu(), std::process::id());
    assert_eq!(probe(&machine, "", "make_socket", "-"), ENOSYS);
    assert_eq!(probe(&machine, "", "make_process", "-"), ENOSYS);
    assert_eq!(probe(&machine, "", "signal_process", &test.to_string()), ENOSYS);
    assert_eq!(probe(&machine, "", "read_file", &format!("/proc/{test}/environ")), EACCES);
}

#[test]
fn nothing_is_inherited() {
    let machine = Machine::cpu();
    // Only what tunes malloc.
    assert_eq!(probe(&machine, "--env A=b", "count_variables", "-"), 1);

    let run = machine.prepare("trouble", "-- native count_files -");
    let mut shell = machine.command("sh");
    shell
        .args(["-c", r#"exec "$@" 7>inherited"#, "sh"])
        .arg(run.get_program())
        .args(run.get_args());
    // Only the image.
    assert_eq!(machine.finish(&mut shell).clean().stdout, "1\n");
}

#[test]
fn memory_and_cores_are_limited() {
    let machine = Machine::cpu();
    assert_eq!(probe(&machine, "--device-memory 1MiB --cores 1", "allocate", "500000000"), 0);
    assert_eq!(probe(&machine, "--device-memory 1MiB --cores 1", "allocate", "2000000000"), ENOMEM);
    assert_eq!(probe(&machine, "--cores 1", "count_cores", "-"), 1);
}

#[test]
fn what_a_kernel_prints_reaches_the_log_in_order() {
    let ran =
        Machine::cpu().run("trouble", "-- native print kernel-first:").ended(0, &["to stderr\n"]);
    assert_eq!(ran.stdout, "kernel-first:0\n");
    Machine::cpu().run("trouble", "--timeout 1s -- native flood x").ended(124, &["kernel `flood`"]);
}

#[test]
fn every_way_to_die_is_named() {
    for (kernel, cause) in
        [("give_up", "aborted"), ("quit", "its process ended"), ("divide", "integer division")]
    {
        let ran = Machine::cpu().run("trouble", &format!("-- native {kernel} -"));
        ran.ended(1, &[&format!("kernel `{kernel}`: {cause}")]);
    }
}

#[test]
fn a_function_without_a_descriptor_is_called_once_with_words() {
    assert_eq!(probe(&Machine::cpu(), "", "plain", "A"), 65 + 4 + 3200);
}

#[test]
fn a_worker_and_its_device_process_are_jailed_and_die_with_the_agent() {
    let machine = Machine::cpu();
    let mut agent = start(&mut machine.prepare("trouble", "-- endless-kernel wait"));
    let [worker, device] = ["worker", "device"].map(|role| children_of(agent.id(), role).remove(0));
    for line in ["NoNewPrivs:\t1", "Seccomp:\t2"] {
        assert!(worker.status().contains(line) && device.status().contains(line));
    }
    assert!(device.status().contains("CapEff:\t0000000000000000"));

    agent.kill().unwrap();
    agent.wait().unwrap();
    eventually(|| worker.has_ended() && device.has_ended());
}

/// Makes the command see a kernel that lacks Landlock.
#[allow(unsafe_code)]
fn without_landlock(mut command: Command) -> Command {
    let rules = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(ENOSYS as u32),
        TargetArch::x86_64,
    );
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    // SAFETY: between fork and exec this only makes two system calls.
    unsafe {
        command.pre_exec(move || seccompiler::apply_filter(&filter).map_err(std::io::Error::other))
    };
    command
}

#[test]
fn a_missing_wall_needs_the_operators_consent() {
    let machine = Machine::cpu();
    let refused = machine.finish(&mut without_landlock(machine.prepare("saxpy", "")));
    assert_eq!(refused.ended(125, &["lacks Landlock", "--accept-weak-jail"]).stdout, "");
    let accepted =
        machine.finish(&mut without_landlock(machine.prepare("saxpy", "--accept-weak-jail")));
    assert!(accepted.ended(0, &["cpu: the jail lacks Landlock"]).stdout.contains("sum 100000000"));
}
